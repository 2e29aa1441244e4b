#include "guest/departure.h"

#include "base/macros.h"
#include "guest/imports.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdbool.h>

static void (*before_leaving)(void), (*after_returning)(void);

/* Every one of these takes at most three arguments, all in integer registers, so one signature forwards them. */
typedef int leave_function(void *, void *, void *);
#define LEAVE_FUNCTIONS(X) X(_exit) X(_Exit) X(execv) X(execve) X(execvp) X(execvpe) X(fexecve)

#define DEFINE_HOOK(name)                                                                                              \
    static void *real_##name;                                                                                          \
    static int hook_##name(void *first, void *second, void *third) {                                                   \
        before_leaving();                                                                                              \
        const int result = ((leave_function *)real_##name)(first, second, third);                                      \
        after_returning();                                                                                             \
        return result;                                                                                                 \
    }
LEAVE_FUNCTIONS(DEFINE_HOOK)

/* These three take their arguments as a list that ends in NULL, which cannot be forwarded as it is. */
#define LISTING_FUNCTIONS(X) X(execl, execv, false) X(execlp, execvp, false) X(execle, execve, true)

static int exec_list(leave_function *exec, char *path, char *first, va_list rest, bool has_environment) {
    va_list counted;
    va_copy(counted, rest);
    size_t count = 1;
    for (const char *argument = first; argument; argument = va_arg(counted, char *))
        count++;
    va_end(counted);
    char **arguments = alloca(count * sizeof *arguments);
    for (size_t i = 0; i < count; i++)
        arguments[i] = i ? va_arg(rest, char *) : first;
    return exec(path, arguments, has_environment ? va_arg(rest, char **) : NULL);
}

#define DEFINE_LISTING_HOOK(name, vector_name, has_environment)                                                        \
    static void *real_##name;                                                                                          \
    static int hook_##name(char *path, char *first, ...) {                                                             \
        va_list rest;                                                                                                  \
        va_start(rest, first);                                                                                         \
        const int result = exec_list(hook_##vector_name, path, first, rest, has_environment);                          \
        va_end(rest);                                                                                                  \
        return result;                                                                                                 \
    }
LISTING_FUNCTIONS(DEFINE_LISTING_HOOK)

#define LIST_HOOK(name, ...) {#name, &real_##name, hook_##name},
static const struct import_hook hooks[] = {LEAVE_FUNCTIONS(LIST_HOOK) LISTING_FUNCTIONS(LIST_HOOK)};

void departure_watch(void (*before)(void), void (*returned)(void)) {
    before_leaving = before;
    after_returning = returned;
#define FIND_REAL(name, ...) real_##name = dlsym(RTLD_DEFAULT, #name);
    LEAVE_FUNCTIONS(FIND_REAL)
    LISTING_FUNCTIONS(FIND_REAL)
    imports_redirect(hooks, COUNT_OF(hooks));
}
