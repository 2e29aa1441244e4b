#include "base/filter.h"

#include "base/demangle.h"
#include "base/macros.h"

#include <regex.h>
#include <stdio.h>
#include <string.h>

#define REGEX_PREFIX "regex:"

struct pattern {
    struct pattern *next;
    bool is_regex;
    regex_t regex;
    char text[];
};

void filter_free(struct filter *filter) {
    while (filter->patterns) {
        struct pattern *pattern = filter->patterns;
        filter->patterns = pattern->next;
        if (pattern->is_regex)
            regfree(&pattern->regex);
        free(pattern);
    }
}

bool filter_add(struct filter *filter, const char *text, char *problem, size_t problem_size) {
    const size_t size = strlen(text) + 1;
    struct pattern *pattern = calloc(1, sizeof *pattern + size);
    if (!pattern) {
        snprintf(problem, problem_size, "out of memory");
        return false;
    }
    memcpy(pattern->text, text, size);
    pattern->is_regex = strncasecmp(text, REGEX_PREFIX, strlen(REGEX_PREFIX)) == 0;
    const int status =
        pattern->is_regex ? regcomp(&pattern->regex, text + strlen(REGEX_PREFIX), REG_EXTENDED | REG_NOSUB) : 0;
    if (status) {
        regerror(status, &pattern->regex, problem, problem_size);
        free(pattern);
        return false;
    }
    pattern->next = filter->patterns;
    filter->patterns = pattern;
    return true;
}

static bool any_pattern_matches(const struct filter *filter, const char *name) {
    for (const struct pattern *pattern = filter->patterns; pattern; pattern = pattern->next)
        if (pattern->is_regex ? regexec(&pattern->regex, name, 0, NULL, 0) == 0 : strstr(name, pattern->text) != NULL)
            return true;
    return false;
}

bool filter_matches(const struct filter *filter, const char *mangled_name) {
    if (!filter->patterns || any_pattern_matches(filter, mangled_name))
        return true;
    AUTO_FREE char *readable = demangle(mangled_name);
    return readable && any_pattern_matches(filter, readable);
}
