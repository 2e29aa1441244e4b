#include "sampled.h"

#include "cpu/events.h"

void require_sampling(void) {
    if (cpu_events_probe() != 0)
        skip();
}

void require(const char *command) {
    require_sampling();
    if (shell("%s", command).status != 0)
        skip();
}

json_object *recorded(const char *words) {
    require_sampling();
    shell_ok("kerntap record %s", words);
    return shell_json("kerntap report --format json");
}

double samples_in(json_object *report, const char *function) {
    return number_at(named_in(report, "/functions", function), "/samples");
}
