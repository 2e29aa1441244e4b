#include "analysis/advice/scope.h"

#include "base/clock.h"

/* The most that a GPU needs between two launches that are queued. */
#define GAP_WHEN_QUEUED_NS 2500.0
/* Waits for input, as shares of a step: enough to look for workers, and enough to say that they set the pace. */
#define SOME_INPUT 0.04
#define MUCH_INPUT 0.2
#define LOADING_WINDOW_NS (5 * NS_PER_S)

/* Steps are those of one process on one device. A run's times are the mean over the devices that it used. */
static double cell_time_in(const struct scope *scope, const struct cell *cell) {
    const struct profile *profile = session_profile(scope->session);
    if (scope->steps)
        return cell->part == scope->steps->part && cell->device == scope->steps->device
                   ? cell_time_ns(cell) / (double)MAX(profile->selection->step_counts[cell->part->index], 1)
                   : 0;
    return cell_time_ns(cell) / scope->device_count;
}

double scope_time_of(const struct scope *scope, const struct group *group) {
    double time_ns = 0;
    POINTERS_FOREACH(group->cells, const struct cell, cell)
        time_ns += cell_time_in(scope, cell);
    return time_ns;
}

static void add_cells(struct scope *scope) {
    POINTERS_FOREACH(session_profile(scope->session)->cells, const struct cell, cell) {
        const struct kernel *kernel = cell->shape->kernel;
        const double time_ns = cell_time_in(scope, cell);
        if (kernel->kind == KIND_KERNEL) {
            *(kernel->work == WORK_COMPUTE ? &scope->kernel_sum_ns : &scope->communication_ns) += time_ns;
            scope->framework = scope->framework ?: kernel->framework;
        } else if (kernel->kind == KIND_COPY) {
            scope->upload_ns += KERNEL_MENTIONS(kernel, "HtoD", "HtoA") ? time_ns : 0;
            scope->download_ns += KERNEL_MENTIONS(kernel, "DtoH", "AtoH") ? time_ns : 0;
        }
    }
}

/* The recorded time of the CPU includes waits that the driver does not see. XLA waits on threads of its own. And a CPU
 * that seems to need the whole step, but is never late, is being held back by something. Then only the gaps are sure.
 */
static double find_cpu_time(const struct scope *scope) {
    const double gaps_ns = scope->late_ns + scope->parts_ns[PART_INPUT] + scope->parts_ns[PART_CPU];
    const double seen_ns = (double)scope->steps->anatomy.cpu_least_ns;
    const bool waits_unseen =
        scope->framework == FRAMEWORK_JAX || (seen_ns > 0.9 * scope->time_ns && gaps_ns < 0.02 * scope->time_ns);
    return waits_unseen || !scope->steps->anatomy.has_calls
               ? gaps_ns
               : seen_ns - MIN(CPU_SPEED_UP * seen_ns, scope->time_ns - seen_ns);
}

static double input_share(const struct scope *scope) {
    return (scope->parts_ns[PART_INPUT] + scope->steps->anatomy.stalls_ns[PART_INPUT]) / scope->time_ns;
}

/* Workers that only just fail to keep up leave most steps alone, so the gaps of steady steps may not show them. */
static void look_at_loading(struct scope *scope) {
    const struct step *first = &g_array_index(scope->steps->list, struct step, scope->steps->list->len / 4);
    const uint64_t end_ns = MIN(first->start_ns + LOADING_WINDOW_NS, session_range(scope->session).to_ns);
    scope->doing = doing_new(scope->session->recording, session_origins(scope->session));
    OWNED(doing_account) account = doing_account_new(scope->doing);
    doing_add(account, scope->steps->part, 0, first->start_ns, end_ns);
    scope->loading = doing_summarise(account, NULL);
}

static void take_steps(struct scope *scope) {
    const struct step_anatomy *anatomy = &scope->steps->anatomy;
    scope->time_ns = (double)scope->steps->median_ns;
    /* Waits vary, and a fix removes the long ones too. So each counts with its mean, if that is the longer. */
    for (enum step_part part = 0; part < STEP_PARTS; part++)
        scope->parts_ns[part] =
            MAX((double)anatomy->parts[part].typical_ns, part == PART_KERNELS ? 0 : anatomy->parts[part].mean_ns);
    /* A call can take longer than a tiny kernel, and then a launch seems queued although the GPU waits for the call. */
    scope->late_ns = scope->parts_ns[PART_LAUNCHES] -
                     MIN((double)anatomy->queued_ns, GAP_WHEN_QUEUED_NS * (double)anatomy->launches);
    scope->cpu_ns = find_cpu_time(scope);
    if (input_share(scope) >= SOME_INPUT)
        look_at_loading(scope);
}

static void take_run(struct scope *scope) {
    const struct activity activity = profile_activity(session_profile(scope->session));
    scope->time_ns = (double)activity_span_ns(&activity) / scope->device_count;
    scope->parts_ns[PART_KERNELS] = (double)activity.busy_ns / scope->device_count;
    scope->parts_ns[PART_COPIES] = (double)activity.copy_ns / scope->device_count;
}

/* The anatomy is that of the steady steps, so it says nothing of a choice that has mostly others. */
static bool has_mostly_steady_steps(const struct session *session) {
    int64_t balance = 0;
    ARRAY_FOREACH(session_steps(session)->list, const struct step, step)
        if (session_counts_step(session, step))
            balance += step->kind == STEP_STEADY ? 1 : -1;
    return balance > 0;
}

bool scope_init(struct scope *scope, const struct session *session) {
    const struct session *of_steps = session_of_steps(session);
    *scope = (struct scope){of_steps ?: session, .steps = of_steps ? session_steps(session) : NULL};
    const struct profile *profile = session_profile(scope->session);
    for (unsigned i = 0; i < profile->catalog->devices->len; i++)
        scope->device_count += profile->activity[i].launch_count > 0;
    if (!scope->device_count || (of_steps && !has_mostly_steady_steps(of_steps)))
        return false;
    scope->has_true_gaps = !profile->serialised_count && !profile->untimed_count && !profile->skipped_count;
    add_cells(scope);
    (of_steps ? take_steps : take_run)(scope);
    return scope->time_ns > 0;
}

void scope_clear(struct scope *scope) {
    g_clear_pointer(&scope->loading, doing_summary_free);
    g_clear_pointer(&scope->doing, doing_free);
}

bool scope_waits_for_workers(const struct scope *scope) {
    return scope_has_workers(scope) && input_share(scope) >= MUCH_INPUT;
}

double scope_kernel_gain(const struct scope *scope, double saved_ns) {
    const double floor_ns = MAX(scope->cpu_ns, scope->communication_ns);
    return MIN(MIN(saved_ns, scope->parts_ns[PART_KERNELS]), scope->time_ns - floor_ns);
}

double scope_fusing_gain(const struct scope *scope, double saved_ns, double launches) {
    if (!scope->steps)
        return scope_kernel_gain(scope, saved_ns);
    const struct step_anatomy *anatomy = &scope->steps->anatomy;
    const double gone = MIN(launches / (double)MAX(anatomy->launches, 1), 1);
    struct scope fused = *scope;
    fused.cpu_ns *= 2 * anatomy->graph_launches > anatomy->launches ? 1 : 1 - gone;
    fused.parts_ns[PART_KERNELS] += scope->parts_ns[PART_LAUNCHES];
    return scope_kernel_gain(&fused, saved_ns + gone * scope->parts_ns[PART_LAUNCHES]);
}
