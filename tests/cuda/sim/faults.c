/* SIM_FAIL, SIM_CALLS and SIM_OBSTACLE. */
#include "sim.h"

#include <execinfo.h>
#include <fcntl.h>

enum {
    PLACE_FRAMES = 6,
    MAX_PLACES = 1 << 16,
    STALL_S = 1
};

static const char *wanted, *log_path;

__attribute__((constructor)) static void read_variables(void) {
    wanted = getenv("SIM_FAIL");
    log_path = getenv("SIM_CALLS");
}

static void log_new_place(const char *function, unsigned number) {
    static _Atomic bool is_known[MAX_PLACES];
    void *frames[PLACE_FRAMES];
    uintptr_t hash = 0;
    for (int i = backtrace(frames, PLACE_FRAMES); i-- > 0;)
        hash = hash * 31 + (uintptr_t)frames[i];
    if (atomic_exchange(&is_known[hash % (MAX_PLACES - 1)], true))
        return;
    AUTO_CLOSE int fd = open(log_path, O_WRONLY | O_APPEND | O_CREAT, 0666);
    dprintf(fd, "%s:%u\n", function, number);
}

int fault_inject(const char *function, _Atomic unsigned *call_count) {
    const unsigned number = atomic_fetch_add_explicit(call_count, 1, memory_order_relaxed) + 1;
    if (log_path)
        log_new_place(function, number);
    const size_t length = strlen(function);
    if (!wanted || strncmp(wanted, function, length) != 0 || wanted[length] != ':')
        return 0;
    char *rest;
    const unsigned long first = strtoul(wanted + length + 1, &rest, 10);
    if (*rest == '+' ? number < first : number != first)
        return 0;
    const char *action = strchr(rest, ':') ?: ":999"; /* "unknown", to the driver and to CUPTI */
    if (strcmp(action, ":stall") == 0)
        sleep(STALL_S);
    return (int)strtol(action + 1, NULL, 10);
}

bool sim_has_obstacle(const char *name) {
    return strcmp(getenv("SIM_OBSTACLE") ?: "", name) == 0;
}

void sim_require(bool condition, const char *rule) {
    if (condition)
        return;
    fprintf(stderr, "The simulation's rule was broken: %s\n", rule);
    abort();
}
