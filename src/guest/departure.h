/* Notices when the program leaves without running its exit handlers, by _exit or exec.
 *
 * Python's multiprocessing workers end that way. The calls are redirected in the import tables of the objects loaded so
 * far, which, unlike LD_PRELOAD, leaves alone every process that uses no GPU. */
#pragma once

/* `before` runs first on the calling thread, which may be in a signal handler or a child of vfork. `returned` runs when
 * an exec fails. Where the system forbids the redirection, nothing changes. */
void departure_watch(void (*before)(void), void (*returned)(void));
