/* The tables of the SQLite and Parquet exports, as rows of plain values for either to store. */
#pragma once

#include "export/export.h"

enum value_type {
    VALUE_NULL,
    VALUE_INTEGER,
    VALUE_REAL,
    VALUE_TEXT, /* valid UTF-8 */
    VALUE_BLOB
};

struct value {
    enum value_type type;
    union {
        int64_t integer;
        double real;
        struct blob bytes; /* of a text or blob, valid until the row has been added */
    };
};

/* Tables come one after another. After a failure, which goes to exporter_fail, only `end` is called. */
struct table_store {
    void (*begin)(void *context, const struct table *table);
    void (*add)(void *context, const struct value *values, size_t count);
    void (*end)(void *context);
    void *context;
};

void tables_write(struct exporter *exporter, struct table_store store);
/* A CREATE TABLE statement that SQLite and DuckDB both take, with the descriptions as comments. The caller frees it. */
char *table_definition(const struct table *table);
/* CREATE VIEW statements, likewise. */
extern const char table_views[];
