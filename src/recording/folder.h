/* Chooses and prepares the folder that `record` writes, so that no recording is destroyed by accident. */
#pragma once

#include "base/host.h"

enum folder_policy {
    FOLDER_REFUSE,   /* an existing recording is an error */
    FOLDER_KEEP_OLD, /* it becomes NAME.old, in place of an earlier one */
    FOLDER_REPLACE
};

struct folder {
    char *name;  /* as the user would write it */
    char *path;  /* absolute */
    int lock_fd; /* held while recording, so that another `record` leaves the folder alone */
};

/* `pattern` may hold %h (host), %p (pid), %q{VARIABLE} and %%. Only a folder that kerntap made is ever replaced. */
struct folder *folder_create(const char *pattern, enum folder_policy policy, GError **error);
void folder_free(struct folder *folder);
DEFINE_OWNER(folder)
