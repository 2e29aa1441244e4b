#include "base/problem.h"

#include <stdarg.h>

void problem_set(struct problem *problem, const char *format, ...) {
    struct problem result; /* the arguments may include the old text */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    *problem = result;
}
