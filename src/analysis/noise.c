#include "analysis/noise.h"

#include "base/macros.h"

#include <math.h>

#define STANDARD_ERRORS 3
/* Few launches say little of their own scatter, so each shape is given one more that is this far off. */
#define PRIOR_SHARE 0.03
#define PRIOR_NS 2000.0
/* Clocks, temperature and the placement of memory move all the launches of a run together. */
#define DRIFT_SHARE 0.02
#define DRIFT_NS 300.0
#define CAPPED_SHARE 0.02

enum {
    MIN_LAUNCHES_FOR_SCATTER = 3
};

static double bin_middle_ns(const struct duration_bin *bin) {
    return ((double)bin->low_ns + (double)bin->high_ns) / 2;
}

static double capped_total_ns(const struct durations *times, double cap_ns) {
    double total_ns = (double)times->total_ns;
    struct duration_bin bin;
    for (uint32_t position = 0; durations_next_bin(times, &position, &bin);)
        total_ns -= fmax(bin_middle_ns(&bin) - cap_ns, 0) * (double)bin.count;
    return total_ns;
}

/* A site's launches scatter around their own mean. A rare site, such as a first launch, has only its shape's. */
static double site_variance(const struct durations *times, double cap_ns, double shape_mean_ns) {
    const double count = (double)times->count;
    const bool is_rare = times->count < MIN_LAUNCHES_FOR_SCATTER;
    const double mean_ns = is_rare ? shape_mean_ns : capped_total_ns(times, cap_ns) / count;
    double squares = 0;
    struct duration_bin bin;
    for (uint32_t position = 0; durations_next_bin(times, &position, &bin);)
        squares += pow(fmin(bin_middle_ns(&bin), cap_ns) - mean_ns, 2) * (double)bin.count;
    return is_rare ? squares : squares * count / (count - 1);
}

static double find_cap_ns(const struct durations *times) {
    const double count = (double)times->count;
    if (times->count < MIN_LAUNCHES_FOR_SCATTER)
        return INFINITY;
    return durations_quantile_ns(times, (count - fmax(1, floor(CAPPED_SHARE * count))) / count);
}

static void add_shape(struct cost *cost, struct cell *const *cells, size_t count) {
    CLEANUP(durations_free) struct durations times = {0};
    for (size_t i = 0; i < count; i++)
        durations_merge(&times, &cells[i]->times);
    cost->launches += (double)times.count;
    for (enum cost_view view = 0; times.count && view < COST_VIEWS; view++) {
        const double cap_ns = view == COST_CAPPED ? find_cap_ns(&times) : INFINITY;
        const double total_ns = capped_total_ns(&times, cap_ns), mean_ns = total_ns / (double)times.count;
        cost->time_ns[view] += total_ns;
        cost->variance[view] += pow(PRIOR_SHARE * mean_ns, 2) + pow(PRIOR_NS, 2);
        for (size_t i = 0; i < count; i++)
            cost->variance[view] += site_variance(&cells[i]->times, cap_ns, mean_ns);
    }
}

static int compare_shapes(const void *left, const void *right) {
    return COMPARE((*(struct cell *const *)left)->shape->grid_index, (*(struct cell *const *)right)->shape->grid_index);
}

struct cost cost_of(const struct group *group) {
    const size_t count = group->cells->len;
    g_autofree struct cell **cells = g_memdup2(group->cells->pdata, count * sizeof *cells);
    qsort(cells, count, sizeof *cells, compare_shapes);
    struct cost cost = {0};
    for (size_t first = 0, next = 1; next <= count; next++) {
        if (next == count || compare_shapes(&cells[first], &cells[next]) != 0) {
            add_shape(&cost, cells + first, next - first);
            first = next;
        }
    }
    return cost;
}

void cost_add(struct cost *into, const struct cost *from, double scale) {
    into->launches += scale * from->launches;
    for (enum cost_view view = 0; view < COST_VIEWS; view++) {
        into->time_ns[view] += scale * from->time_ns[view];
        into->variance[view] += scale * scale * from->variance[view];
    }
}

static struct shift shift_in_view(const struct cost *before, const struct cost *after, enum cost_view view) {
    const double base_ns = before->time_ns[view] > 0 ? before->time_ns[view] : NAN;
    const double error = STANDARD_ERRORS * sqrt(before->variance[view] + after->variance[view]) / base_ns;
    const double drift = fmax(DRIFT_SHARE, DRIFT_NS * before->launches / base_ns);
    return (struct shift){after->time_ns[view] / base_ns - 1, error, hypot(error, drift)};
}

struct shift shift_between(const struct cost *before, const struct cost *after) {
    const struct shift all = shift_in_view(before, after, COST_ALL), capped = shift_in_view(before, after, COST_CAPPED);
    /* The plain times are what the user sees, so they win unless a few launches have spoilt them. */
    const bool is_spoilt = capped.error < all.error * 0.8;
    return is_spoilt && fabs(capped.change) - capped.error > fabs(all.change) - all.error ? capped : all;
}
