/* `atexit`, for code that runs while another thread of the program may fork.
 *
 * glibc locks its list of exit handlers while it adds one, and `fork` does not wait for that lock. A child that was
 * forked at that moment would hang in `exit`. */
#pragma once

/* Any thread may call it. */
void exit_handlers_add(void (*handler)(void));
