#include "analysis/counters/counters.h"

#include "analysis/counters/readings.h"
#include "analysis/model/launch_metrics.h"
#include "analysis/model/occupancy.h"

#include <math.h>

#define NEAR_PEAK 0.6
#define LOW_OCCUPANCY 0.3
/* A grid that leaves a fifth of the SMs without a block is small; one that leaves three quarters is tiny. */
#define SMALL_GRID 0.8
#define TINY_GRID 0.25
/* A share is shown when its margin is within this much of its value, or of the peak. */
#define MARGIN_OF_VALUE 0.25
#define MARGIN_OF_PEAK 0.03
/* No kernel passes a peak, so an interval that lies wholly above this shows a wrong value or a wrong peak. */
#define BEYOND_PEAK 1.1

const char *const resource_names[RESOURCE_COUNT] = {"dram", "l2", "tensor", "fp32", "fp64", "issue"};

const char *method_name(enum measurement_method method) {
    return method == MEASURED_BY_REPLAY ? "replay" : method == MEASURED_EXACTLY ? "exact" : "sampled";
}

const char *reading_method_name(const struct reading *reading) {
    return reading->is_estimate ? "estimated" : method_name(reading->method);
}

static const struct reading *reading_for(const struct group *group, enum metric_role role) {
    static const struct reading absent;
    const struct metric *metric = group->profile->catalog->roles[role];
    return metric ? &group->counters->readings[metric->index] : &absent;
}

static struct share share_of(double value, double margin, bool is_estimate, bool is_sampled) {
    if (!isfinite(value))
        return (struct share){0};
    if (value - margin > BEYOND_PEAK || !isfinite(margin))
        return (struct share){READING_UNRESOLVED, 1, 1, is_estimate, is_sampled};
    const bool is_narrow = margin <= MARGIN_OF_VALUE * value || margin <= MARGIN_OF_PEAK;
    return (struct share){is_narrow ? READING_KNOWN : READING_UNRESOLVED, CLAMP(value, 0, 1), margin, is_estimate,
                          is_sampled};
}

/* Of one metric, or of the sum of the roles from `first` to `last`. */
static struct share share_of_peak(const struct group *group, enum metric_role first, enum metric_role last) {
    double value = 0, margin = 0;
    bool is_estimate = false, is_sampled = false;
    for (enum metric_role role = first; role <= last; role++) {
        const struct reading *reading = reading_for(group, role);
        if (reading->state < READING_UNRESOLVED)
            return (struct share){.state = reading->state};
        value += reading->value / reading->peak;
        margin += reading->margin / reading->peak;
        is_estimate |= reading->is_estimate;
        is_sampled |= !reading->method;
    }
    return share_of(value, margin, is_estimate, is_sampled);
}

static void find_shares(const struct group *group, struct counters *counters) {
    static const enum metric_role roles[RESOURCE_COUNT] = {
        [RESOURCE_L2] = ROLE_L2,     [RESOURCE_TENSOR] = ROLE_TENSOR,      [RESOURCE_FP32] = ROLE_FMA,
        [RESOURCE_FP64] = ROLE_FP64, [RESOURCE_ISSUE] = ROLE_INSTRUCTIONS,
    };
    counters->shares[RESOURCE_DRAM] = share_of_peak(group, ROLE_DRAM_READ, ROLE_DRAM_WRITE);
    for (enum resource resource = RESOURCE_L2; resource < RESOURCE_COUNT; resource++)
        counters->shares[resource] = share_of_peak(group, roles[resource], roles[resource]);
    if (!counters->shares[RESOURCE_FP32].state) /* some chips sample the pipe's cycles, and not its instructions */
        counters->shares[RESOURCE_FP32] = share_of_peak(group, ROLE_FMA_CYCLES, ROLE_FMA_CYCLES);

    const struct reading *warps = reading_for(group, ROLE_WARP_CYCLES),
                         *cycles = reading_for(group, ROLE_ACTIVE_CYCLES);
    if (warps->state < READING_UNRESOLVED || cycles->state < READING_UNRESOLVED)
        return;
    const double slots = cycles->value * (double)group_first(group)->device->row.max_warps_per_sm;
    const double value = warps->value / slots;
    counters->achieved_occupancy = share_of(value, hypot(warps->margin / slots, value * cycles->margin / cycles->value),
                                            warps->is_estimate, !warps->method || !cycles->method);
}

static void find_launch_limits(const struct group *group, struct counters *counters) {
    double occupancy_sum = 0, occupancy_weight = 0, fill_sum = 0, fill_weight = 0, heaviest = 0;
    POINTERS_FOREACH(group->cells, const struct cell, cell) {
        const double weight = MAX(cell_time_ns(cell), 1e-9);
        const struct occupancy occupancy = occupancy_of(cell->device, cell->shape);
        if (isfinite(occupancy.fraction)) {
            occupancy_sum += occupancy.fraction * weight;
            occupancy_weight += weight;
            counters->occupancy_limiter = weight > heaviest ? occupancy.limiter : counters->occupancy_limiter;
            heaviest = MAX(heaviest, weight);
        }
        if (cell->shape->blocks && cell->device->row.sm_count) {
            fill_sum += MIN(1, (double)cell->shape->blocks / (double)cell->device->row.sm_count) * weight;
            fill_weight += weight;
        }
    }
    counters->theoretical_occupancy = occupancy_weight > 0 ? occupancy_sum / occupancy_weight : NAN;
    counters->grid_fill = fill_weight > 0 ? fill_sum / fill_weight : NAN;
}

static const char *find_limit(struct counters *counters) {
    const struct share *shares = counters->shares, *top = NULL;
    bool is_any_open = false, is_any_unresolved = false;
    for (const struct share *share = shares; share < shares + RESOURCE_COUNT; share++) {
        if (share->state == READING_KNOWN && (!top || share->value > top->value))
            top = share;
        is_any_unresolved |= share->state == READING_UNRESOLVED;
        is_any_open |= share->state == READING_MISSING ||
                       (share->state == READING_UNRESOLVED && share->value + share->margin >= NEAR_PEAK);
    }
    /* To say that nothing is near its peak takes at least these two, and no doubt about the others. */
    counters->is_open = is_any_open || !shares[RESOURCE_DRAM].state || !shares[RESOURCE_ISSUE].state;
    if (top && top->value >= NEAR_PEAK)
        return resource_names[top - shares];
    if (counters->is_open)
        return is_any_unresolved && counters->grid_fill <= TINY_GRID ? "small-grid" : "unknown";
    if (counters->grid_fill < SMALL_GRID)
        return "small-grid";
    const double occupancy = counters->achieved_occupancy.state == READING_KNOWN ? counters->achieved_occupancy.value
                                                                                 : counters->theoretical_occupancy;
    return occupancy < LOW_OCCUPANCY ? "occupancy" : "latency";
}

/* Sets the readings of ncu's launch metrics to their means over a group's launches. */
static void read_launch_metrics(const struct group *group, struct reading *readings) {
    const struct catalog *catalog = group->profile->catalog;
    if (!catalog->has_launch_metrics)
        return;
    g_autofree double *values = g_new(double, catalog->metrics->len);
    g_autofree double *sums = g_new0(double, catalog->metrics->len);
    g_autofree uint64_t *counts = g_new0(uint64_t, catalog->metrics->len);
    POINTERS_FOREACH(group->cells, const struct cell, cell) {
        const uint64_t timed = cell_timed_count(cell);
        const double mean_ns = (double)(cell->times.total_ns + cell->serialised_times.total_ns) / (double)timed;
        launch_metrics_evaluate(catalog, cell->device, cell->shape, mean_ns, values);
        POINTERS_FOREACH(catalog->metrics, const struct metric, metric) {
            if (!metric->of_launch || isnan(values[metric->index]))
                continue;
            const uint64_t count = timed + (launch_metric_is_duration(metric->of_launch) ? 0 : cell->untimed_count);
            sums[metric->index] += values[metric->index] * (double)count;
            counts[metric->index] += count;
        }
    }
    POINTERS_FOREACH(catalog->metrics, const struct metric, metric) {
        const uint64_t count = counts[metric->index];
        if (metric->of_launch)
            readings[metric->index] = (struct reading){.state = count ? READING_KNOWN : READING_ABSENT,
                                                       .method = MEASURED_EXACTLY,
                                                       .value = sums[metric->index] / (double)count,
                                                       .launches = count,
                                                       .measured_launches = count,
                                                       .peak = NAN};
    }
}

const struct counters *group_counters(struct group *group) {
    if (group->counters)
        return group->counters;
    struct counters *counters = group->counters =
        g_malloc0(sizeof *counters + group->profile->catalog->metrics->len * sizeof(struct reading));
    readings_fill(group, counters->readings);
    read_launch_metrics(group, counters->readings);
    find_shares(group, counters);
    find_launch_limits(group, counters);
    counters->limit = find_limit(counters);
    return counters;
}
