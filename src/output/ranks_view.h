/* The ranks of a job, within the other views. Each function does nothing when there are fewer than two. */
#pragma once

#include "output/report.h"

/* The spread of computing and communicating, and an empty line. */
void ranks_print_spread(const struct report *report, FILE *stream);
/* The spread of each kernel's time, the hosts' clocks, and the straggler. */
void ranks_print_details(const struct report *report, FILE *stream);
/* Adds "job". */
void ranks_add_json(const struct report *report, json_object *result);
/* Adds "ranks" to the object of a group, with the spread of its time. */
void ranks_add_group_json(const struct group *group, json_object *object);
