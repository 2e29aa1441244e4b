#include "journal/schema.h"

#include "base/macros.h"

#define DESCRIBE_COLUMN(id, name, type, description) {id, COLUMN_##type, #name, description},
#define DEFINE_TABLE(id, name, COLUMNS, description)                                                                   \
    static const struct column name##_columns[] = {COLUMNS(DESCRIBE_COLUMN)};                                          \
    _Static_assert(COUNT_OF(name##_columns) <= SCHEMA_MAX_COLUMNS, #name " has too many columns");                     \
    const struct table name##_table = {                                                                                \
        id, #name, description, sizeof(struct name##_row), COUNT_OF(name##_columns), name##_columns};
SCHEMA_TABLES(DEFINE_TABLE)

_Static_assert(sizeof(char *) == sizeof(uint64_t), "column_size assumes 64-bit pointers, and so rows without padding");

#define LIST_TABLE(id, name, COLUMNS, description) [id] = &name##_table,
static const struct table *const tables[SCHEMA_MAX_TABLES] = {SCHEMA_TABLES(LIST_TABLE)};

const struct table *schema_find(unsigned id) {
    return id < SCHEMA_MAX_TABLES ? tables[id] : NULL;
}
