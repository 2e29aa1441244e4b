/* The pieces of a report that stand in more than one view or format. */
#pragma once

#include "output/views/view.h"

/* The first few pieces of advice, each on a line. */
void advice_print(const struct report *report, FILE *stream);
/* Adds "advice" and "findings". */
void advice_add_json(const struct report *report, json_object *result);

/* The sentence on how long the GPUs were idle. */
void idle_print_time(const struct report *report, FILE *stream);
/* The chief causes of gaps, when the GPUs were idle for long enough to matter. */
void idle_print_summary(const struct report *report, FILE *stream);
/* Adds "idle". */
void idle_add_json(const struct report *report, struct json_stream *json);

/* The first line's part, and the other sentences about steps. The caller frees each, and those of the trend and the
 * start-up may be NULL. */
char *steps_describe(const struct steps *steps);
char *steps_describe_left_out(const struct session *session);
char *step_part_describe(const struct steps *steps, enum step_part part);
char *steps_describe_trend(const struct steps *steps);
char *steps_describe_start_up(const struct steps *steps);
char *steps_describe_loops(const struct steps *steps);
/* NULL unless slow steps recur, and add enough to this part to mention it. */
char *steps_describe_stall(const struct steps *steps, enum step_part part);

/* One line of a step's anatomy. */
struct step_share {
    const char *name; /* step_part_name, or "rest" for the small parts together */
    char *text;
    uint64_t time_ns;
    double share; /* of the median step */
};

/* The part that bounds a step comes first, and then the others by time. The caller frees the array. */
GArray *steps_list_shares(const struct steps *steps);
/* A part's name for people, without what the CPU did in it. */
const char *step_part_text(enum step_part part);
const char *steps_describe_bound(const struct steps *steps);
/* Says which part of the run the rows cover. */
void steps_print_scope(const struct report *report, FILE *stream);
/* These three need steps. */
void steps_print_anatomy(const struct report *report, FILE *stream);
void steps_print_loops(const struct report *report, FILE *stream);
void steps_print_start_up(const struct report *report, FILE *stream);
/* Adds "steps", if there are any. */
void steps_add_json(const struct report *report, json_object *result);

/* Adds "hang", if ranks were stuck or disagree. */
void hang_add_json(const struct report *report, json_object *result);
/* Where each rank was stuck, if any was, and an empty line. */
void hang_print_ranks(const struct report *report, FILE *stream);
/* The sentences on a hang, and then those ranks. Gives whether any rank was stuck. */
bool hang_print(const struct report *report, FILE *stream);

/* These do nothing when there are fewer than two ranks. */

/* The spread of computing and communicating, and an empty line. */
void ranks_print_spread(const struct report *report, FILE *stream);
/* The spread of each kernel's time, the hosts' clocks, and the straggler. */
void ranks_print_details(const struct report *report, FILE *stream);
/* Adds "job". */
void ranks_add_json(const struct report *report, json_object *result);
/* The ranks of these processes (struct part), as an array of texts. */
void ranks_add_names(const struct report *report, json_object *object, const char *key, const GPtrArray *parts);
/* "ranks" in JSON, with the spread of a group's time. */
void ranks_column(struct sheet *sheet, const struct group *group);
