/* Why something failed, for the layers that cannot use GLib's errors: one line with the cause and, if any, the fix. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

struct problem {
    char text[768];
};

/* `return PROBLEM(problem, "…", …);` gives false. Long text is cut. */
#define PROBLEM(problem, ...) (problem_set(problem, __VA_ARGS__), false)
void problem_set(struct problem *problem, const char *format, ...) __attribute__((format(printf, 2, 3)));
