/* Chooses and prepares the folder that `record` writes, so that no recording is destroyed by accident.
 *
 * The ranks of one job share a folder. They agree through locks on its marker file, which lists the job and its ranks,
 * so they need no server. The locks belong to the process, and closing any descriptor of the marker drops them: nothing
 * else in the process may open it. */
#pragma once

#include "base/host.h"
#include "base/launcher.h"

enum folder_policy {
    FOLDER_REFUSE,   /* an existing recording is an error */
    FOLDER_KEEP_OLD, /* it becomes NAME.old, in place of an earlier one */
    FOLDER_REPLACE
};

struct folder {
    char *name;  /* as the user would write it */
    char *path;  /* absolute */
    int lock_fd; /* held while recording, so that another job's `record` leaves the folder alone */
};

/* `pattern` may hold %h (host), %p (pid), %q{VARIABLE} and %%. Only a folder that kerntap made is ever replaced. */
struct folder *folder_create(const char *pattern, enum folder_policy policy, GError **error);
/* The same, but a recording that other ranks of this job began is joined. */
struct folder *folder_join(const char *pattern, enum folder_policy policy, struct job_place place, GError **error);
/* Call it after the last write. True when no other rank still writes. */
bool folder_leave(const struct folder *folder);
void folder_free(struct folder *folder);
DEFINE_OWNER(folder)

/* Whether a file, given by its real path, is a part of some recording. */
bool folder_owns_file(const char *path);
