#include "export/table_writer.h"

#include <inttypes.h>
#include <math.h>

char *table_definition(const struct table *table) {
    GString *text = g_string_new(NULL);
    g_string_printf(text, "CREATE TABLE \"%s\" ( -- %s\n", table->name, table->description);
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        const char *type = column->type < COLUMN_REAL    ? "BIGINT"
                           : column->type == COLUMN_REAL ? "DOUBLE"
                           : column->type == COLUMN_BLOB ? "BLOB"
                                                         : "TEXT";
        g_string_append_printf(text, "  \"%s\" %s%s -- %s\n", column->name, type,
                               i + 1 < table->column_count ? "," : "", column->description);
    }
    return g_string_free(g_string_append(text, ")"), false);
}

static struct value text_value(struct table_writer *writer, const char *text) {
    const char *end;
    if (!text)
        return (struct value){.type = VALUE_NULL};
    if (g_utf8_validate(text, -1, &end))
        return (struct value){VALUE_TEXT, .bytes = {text, end - text}};
    char *valid = g_utf8_make_valid(text, -1);
    g_ptr_array_add(writer->texts, valid);
    return text_value(writer, valid);
}

/* A JSON array, which every engine can take apart. */
static struct value list_value(struct table_writer *writer, enum column_type type, const void *member) {
    const struct uints *uints = member;
    const struct reals *reals = member;
    GString *text = g_string_new("[");
    for (size_t i = 0; i < (type == COLUMN_UINTS ? uints->count : reals->count); i++) {
        g_string_append(text, i ? "," : "");
        if (type == COLUMN_UINTS)
            g_string_append_printf(text, "%" PRId64, (int64_t)uints->items[i]);
        else if (isfinite(reals->items[i]))
            g_string_append_printf(text, "%.17g", reals->items[i]);
        else
            g_string_append(text, "null");
    }
    char *list = g_string_free(g_string_append_c(text, ']'), false);
    g_ptr_array_add(writer->texts, list);
    return text_value(writer, list);
}

static struct value value_of(struct table_writer *writer, enum column_type type, const void *member) {
    switch (type) {
    case COLUMN_REAL:
        return (struct value){isnan(*(const double *)member) ? VALUE_NULL : VALUE_REAL,
                              .real = *(const double *)member};
    case COLUMN_TEXT:
        return text_value(writer, *(const char *const *)member);
    case COLUMN_BLOB: {
        const struct blob *blob = member;
        return (struct value){VALUE_BLOB, .bytes = {blob->data ?: "", blob->size}};
    }
    case COLUMN_UINTS:
    case COLUMN_REALS:
        return list_value(writer, type, member);
    default: {
        const int64_t number = *(const int64_t *)member;
        return (struct value){type == COLUMN_INT && number == NO_NUMBER ? VALUE_NULL : VALUE_INTEGER,
                              .integer = number};
    }
    }
}

bool table_writer_begin(struct table_writer *writer, const struct table *table) {
    if (!exporter_step(writer->exporter))
        return false;
    writer->table = table;
    writer->texts = g_ptr_array_new_with_free_func(g_free);
    writer->store.begin(writer->store.context, table);
    return true;
}

void table_writer_add(struct table_writer *writer, const void *row) {
    if (writer->exporter->error)
        return;
    const struct table *table = writer->table;
    struct value values[SCHEMA_MAX_COLUMNS + 1];
    for (size_t i = 0, offset = 0; i < table->column_count; offset += column_size(&table->columns[i++]))
        values[i] = value_of(writer, table->columns[i].type, (const char *)row + offset);
    writer->store.add(writer->store.context, values, table->column_count);
    g_ptr_array_set_size(writer->texts, 0);
}

void table_writer_end(struct table_writer *writer) {
    writer->store.end(writer->store.context);
    g_clear_pointer(&writer->texts, g_ptr_array_unref);
}
