/* What the views of CPU functions and CPU stacks share, and their part of every JSON report. */
#pragma once

#include "output/report.h"

bool report_has_launches(const struct report *report);
/* Whether -k, if given, chooses a function. */
bool cpu_function_is_chosen(const struct report *report, const struct cpu_function *function);
/* There are samples. Beside GPU launches, -k must also choose a function, or else it was meant for them. */
bool cpu_view_has_data(const struct report *report);
bool cpu_view_check(const struct report *report, GError **error);
bool cpu_sorts_by_name(const struct report *report);
void cpu_print_heading(const struct report *report, FILE *stream);
/* A share of all samples, in percent. */
double cpu_percent(const struct report *report, struct cpu_cost cost);
/* "JIT", or the module's file name. */
const char *cpu_function_home(const struct cpu_function *function);

/* Adds "name", "jit" and, if it has one, "module". */
void json_add_cpu_function(json_object *object, const struct cpu_function *function);
/* Adds "functions", and "cpu" when there are samples. */
void cpu_add_json(const struct report *report, json_object *result);
