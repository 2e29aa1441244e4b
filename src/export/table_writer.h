/* Turns rows of any table of the schema's kind into the values of a table store. It belongs to one thread. */
#pragma once

#include "export/tables.h"

/* In an INT column this is NULL, as are NAN in a REAL column and NULL in a TEXT column. */
#define NO_NUMBER INT64_MIN

struct table_writer {
    struct exporter *exporter;
    struct table_store store;
    const struct table *table;
    GPtrArray *texts; /* made for the present row */
};

/* False after a failure. The table must last until table_writer_end. */
bool table_writer_begin(struct table_writer *writer, const struct table *table);
void table_writer_add(struct table_writer *writer, const void *row);
void table_writer_end(struct table_writer *writer);
