/* Why something failed, for the layers that cannot use GLib's errors: one line with the cause and, if any, the fix. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* What callers may decide by. The text is only for people. */
enum problem_kind {
    PROBLEM_OTHER,
    PROBLEM_NEEDS_EXACT_COUNTERS, /* sampling cannot give a metric, and the text says why */
    PROBLEM_MAY_PASS              /* a later try may succeed */
};

struct problem {
    char text[768];
    enum problem_kind kind;
    unsigned cause_length; /* where the cause ends and ". " and the fix follow; 0 when there is no fix */
};

/* `return PROBLEM(problem, "…", …);` gives false. Long text is cut. */
#define PROBLEM(problem, ...) (problem_set(problem, __VA_ARGS__), false)
void problem_set(struct problem *problem, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* `return PROBLEM(…) || ADVISE(problem, PROBLEM_OTHER, "Set TMPDIR");` adds a kind and a fix, and gives false. */
#define ADVISE(problem, kind, ...) (problem_advise(problem, kind, __VA_ARGS__), false)
void problem_advise(struct problem *problem, enum problem_kind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* The fix alone, or NULL. */
const char *problem_fix(const struct problem *problem);
