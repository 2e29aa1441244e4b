#include "guest/departure.h"

#include "base/macros.h"
#include "guest/imports.h"

#include <dlfcn.h>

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

#define LIST_HOOK(name) {#name, &real_##name, hook_##name},
static const struct import_hook hooks[] = {LEAVE_FUNCTIONS(LIST_HOOK)};

void departure_watch(void (*before)(void), void (*returned)(void)) {
    before_leaving = before;
    after_returning = returned;
#define FIND_REAL(name) real_##name = dlsym(RTLD_DEFAULT, #name);
    LEAVE_FUNCTIONS(FIND_REAL)
    imports_redirect(hooks, COUNT_OF(hooks));
}
