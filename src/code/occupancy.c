#include "code/occupancy.h"

static double step_cycles(const struct occupancy *occupancy) {
    return (double)(UINT64_C(1) << occupancy->step_bits);
}

static void double_steps(struct occupancy *occupancy) {
    struct occupancy longer = {.step_bits = occupancy->step_bits + 1, .last_cycle = occupancy->last_cycle};
    for (unsigned i = 0; i < OCCUPANCY_STEPS; i += 2) {
        const struct occupancy_step first = occupancy->steps[i], second = occupancy->steps[i + 1];
        longer.steps[i / 2] =
            (struct occupancy_step){first.change + second.change,
                                    first.wave_cycles + first.change * step_cycles(occupancy) + second.wave_cycles};
    }
    *occupancy = longer;
}

void occupancy_add(struct occupancy *occupancy, uint64_t cycle, int change) {
    while (cycle >> occupancy->step_bits >= OCCUPANCY_STEPS)
        double_steps(occupancy);
    if (cycle > occupancy->last_cycle)
        occupancy->last_cycle = cycle;
    const uint64_t index = cycle >> occupancy->step_bits;
    occupancy->steps[index].change += change;
    occupancy->steps[index].wave_cycles += change * (double)(((index + 1) << occupancy->step_bits) - cycle);
}

unsigned occupancy_means(const struct occupancy *occupancy, double means[OCCUPANCY_STEPS]) {
    const unsigned count = occupancy->last_cycle ? ((occupancy->last_cycle - 1) >> occupancy->step_bits) + 1 : 0;
    double resident = 0;
    for (unsigned i = 0; i < count; i++) {
        means[i] = resident + occupancy->steps[i].wave_cycles / step_cycles(occupancy);
        resident += occupancy->steps[i].change;
    }
    return count;
}
