/* The folder of a Parquet export, which appears whole or not at all. It holds TABLE_FOLDER_VIEWS, and a folder of files
 * for each table. Nothing else is ever replaced. */
#pragma once

#include "base/host.h"

/* Spark and Hive pass over names that start with an underscore. */
#define TABLE_FOLDER_VIEWS "_views.sql"
#define TABLE_FILE_PREFIX "kerntap-"
#define TABLE_FILE_SUFFIX ".parquet"

struct table_folder {
    char *path;
    char *partial_path; /* absolute; the folder to write into */
};

struct table_folder *table_folder_open(const char *path, GError **error);
bool table_folder_commit(struct table_folder *folder, GError **error);
/* Without a commit, an existing folder stays as it was. */
void table_folder_free(struct table_folder *folder);
DEFINE_OWNER(table_folder)
