/* Sealing rewrites a finished file in the same format, with large compressed chunks. Readers see no difference. */
#pragma once

#include "base/host.h"

/* Replaces the file by an atomic rename. A file that is damaged, or that holds tables this version does not know, is
 * left as it is; so is any file on failure. */
bool seal_file(const char *path, GError **error);
/* Seals the files of this host's processes that have ended. On failure, the rest stay unsealed and readable. */
bool seal_folder(const char *folder, GError **error);
