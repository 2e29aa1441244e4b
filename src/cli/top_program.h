/* `top -p`: records a program in short windows, and keeps what the last one showed.
 *
 * Each window is a `kerntap record -p` in a child process, into a temporary folder that is removed once it is read. */
#pragma once

#include "cuda/sampler/meter.h"
#include "output/render/json.h"

struct top_program;

/* `pids` are the values of -p, which are borrowed. */
struct top_program *top_program_new(char *const *pids, GError **error);
/* Ends a window that is open, and waits until the program has been left. */
void top_program_free(struct top_program *program);
DEFINE_OWNER(top_program)

/* Starts a window when it is due, and reads one that has ended. Call it often. It fails if the first window does.
 * No window starts while the reading shows a persistent kernel. */
bool top_program_advance(struct top_program *program, const struct meter_reading *reading, GError **error);
/* How many windows have ended. */
unsigned top_program_window_count(const struct top_program *program);
bool top_program_has_ended(const struct top_program *program);

void top_program_print(const struct top_program *program, unsigned most_rows, FILE *stream);
void top_program_add_json(const struct top_program *program, json_object *result);
