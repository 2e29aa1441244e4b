/* Advice about runs of memory-bound kernels that follow each other on a stream, and could be one kernel.
 *
 * The profile does not know the order of launches, so this reads those of one typical step. It cannot see whether a
 * kernel reads what the one before it wrote. */
#include "analysis/advice/rules.h"
#include "analysis/counters/counters.h"
#include "analysis/model/launches.h"
#include "analysis/model/units.h"

enum {
    MAX_LAUNCHES = 200000,
    TINY_RATIO = 10
};
/* Most programs have a few such runs, and fusing is real work. */
#define LEAST_FUSION_GAIN 0.1

struct run {
    uint64_t count, time_ns;
    uint64_t longest_ns, shortest_ns; /* the latter leaves out members that are tiny beside the former */
    const struct kernel *first;
    bool is_mixed; /* it has more than one kernel, or is of a framework's operators */
};

struct runs {
    uint64_t count, launches, time_ns, saved_ns;
};

/* PyTorch's operators on single elements and rows. They do so little for each byte that they need no counters. */
static bool is_simple_operator(const struct kernel *kernel) {
    return KERNEL_MENTIONS(kernel, "at::native::", "softmax_warp_") &&
           KERNEL_MENTIONS(kernel, "elementwise_kernel", "::reduce_kernel", "SoftMax", "softmax_warp_", "layer_norm",
                           "CatArrayBatchedCopy", "fused_dropout");
}

static bool can_fuse(const struct scope *scope, struct group *group) {
    const struct kernel *kernel = group_first(group)->shape->kernel;
    return is_simple_operator(kernel) || (kernel->work == WORK_COMPUTE && !kernel_is_ready_made(kernel) &&
                                          scope_time_of(scope, group) >= 0.01 * scope->time_ns &&
                                          g_str_equal(group_counters(group)->limit, resource_names[RESOURCE_DRAM]));
}

/* The fused kernel must still read and write once, so it takes at least as long as the run's shortest member of any
 * size. One kernel of the user's that follows itself is an iteration, and needs all of the last result before it
 * starts. */
static void end_run(struct run *run, struct runs *runs) {
    if (run->count > 1 && run->is_mixed)
        *runs = (struct runs){runs->count + 1, runs->launches + run->count, runs->time_ns + run->time_ns,
                              runs->saved_ns + run->time_ns - run->shortest_ns};
    *run = (struct run){0};
}

static void extend_run(struct run *run, const struct kernel *kernel, uint64_t duration_ns) {
    run->longest_ns = MAX(run->longest_ns, duration_ns);
    if (duration_ns * TINY_RATIO >= run->longest_ns &&
        (!run->count || duration_ns < run->shortest_ns || run->shortest_ns * TINY_RATIO < run->longest_ns))
        run->shortest_ns = duration_ns;
    run->count++;
    run->time_ns += duration_ns;
    run->first = run->first ?: kernel;
    run->is_mixed = run->is_mixed || kernel != run->first || is_simple_operator(kernel);
}

static struct runs find_runs(const struct scope *scope, const struct step *step, const bool *fuses) {
    g_autoptr(GPtrArray) parts = g_ptr_array_new();
    g_ptr_array_add(parts, scope->steps->part);
    g_autoptr(GHashTable) by_stream = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    const struct time_range range = {step->start_ns, step->start_ns + step->duration_ns};
    OWNED(launches) launches = launches_open(session_catalog(scope->session), parts, range);
    struct runs runs = {0};
    for (const struct launch *launch; (launch = launches_next(launches));) {
        const struct kernel *kernel = launch->shape->kernel;
        if (!launch->is_timed || launch->device != scope->steps->device || kernel->kind != KIND_KERNEL)
            continue;
        void *stream = GSIZE_TO_POINTER(launch->row->stream);
        struct run *run = g_hash_table_lookup(by_stream, stream);
        if (!run)
            g_hash_table_insert(by_stream, stream, run = g_new0(struct run, 1));
        if (fuses[kernel->index])
            extend_run(run, kernel, launch->row->duration_ns);
        else
            end_run(run, &runs);
    }
    g_autoptr(GList) open = g_hash_table_get_values(by_stream);
    for (const GList *link = open; link; link = link->next)
        end_run(link->data, &runs);
    return runs;
}

void find_fusion(const struct scope *scope, struct adviser *adviser) {
    const double least_ns = LEAST_FUSION_GAIN * scope->time_ns;
    g_autofree bool *fuses = g_new0(bool, session_catalog(scope->session)->kernels->len);
    double candidates_ns = 0;
    POINTERS_FOREACH(session_kernels(scope->session), struct group, group) {
        if (!can_fuse(scope, group))
            continue;
        fuses[group_first(group)->shape->kernel->index] = true;
        candidates_ns += scope_time_of(scope, group);
    }
    const struct step *step = steps_typical(scope->steps);
    if (scope_kernel_gain(scope, candidates_ns) < least_ns || !step || step->launches > MAX_LAUNCHES)
        return;
    const struct runs runs = find_runs(scope, step, fuses);
    if (scope_kernel_gain(scope, (double)runs.saved_ns) < least_ns)
        return;
    const double gain_ns = scope_fusing_gain(scope, (double)runs.saved_ns, (double)(runs.launches - runs.count));
    advise(adviser, (struct finding){.gain_ns = gain_ns},
           "%s memory-bound kernels follow each other in %s run%s, and take %s a step.",
           units_count(runs.launches).text, units_count(runs.count).text, units_plural(runs.count),
           units_time((double)runs.time_ns).text);
}
