/* Runs the user's program as if kerntap were not there: same streams, signal settings and exit status. */
#pragma once

#include "base/host.h"

#include <signal.h>

enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127
};

struct program {
    const char *name;
    pid_t pid;
    int start_fd, failure_fd;
    sigset_t original_mask;
};

/* Gives 0 when the program can be run, or else the status that a shell would give, and an error. */
int program_check(const char *name, GError **error);
/* Creates the process, which waits for program_run. From here on, signals that would end kerntap are held back, also
 * in the threads that start later. */
bool program_create(struct program *program, char **arguments, char **environment, GError **error);
/* Lets it exec, passes signals on to it, and returns its wait status. An exec that failed also sets the error. */
int program_run(struct program *program, GError **error);
/* Drops the signals that were meant for the program, and lets new ones end kerntap again. */
void program_release_signals(const struct program *program);
