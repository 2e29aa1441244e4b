#include "cuda/sampler/session.h"

#include "base/clock.h"
#include "cuda/vendor/plan.h"
#include "journal/loss.h"

#include <math.h>
#include <string.h>

enum {
    ACTIVE_CYCLES = 0, /* the first of ALWAYS_SAMPLED */
    /* The image takes about 40 KB for each sample, and what does not fit is lost. */
    IMAGE_SAMPLES = 2000,
    HARDWARE_BUFFER_BYTES = 128 << 20,
    IDLE_SAMPLES_IN_A_ROW = 32,
    PEAK_PERIOD_SAMPLES = 2000,
    /* An SM's counters are not all read in the same cycle. */
    LULL_CYCLES = 200,
    /* After this many intervals and a second without a sample, none will come. After a stop, less time will do. */
    SILENT_INTERVALS = 20
};
#define SILENT_NS NS_PER_S
/* About what CUPTI takes to decode and evaluate a sample and to clear its room. At shorter intervals, more samples
 * would come during a drain than the image holds. */
#define SAMPLE_COST_NS (150 * NS_PER_US)

struct session {
    struct journal *journal;
    CUdevice device;
    struct buffer availability, image;
    struct plan *plan;
    CUpti_PmSampling_Object *object;
    uint64_t interval_ns;
    bool is_sampling, is_first_sample;
    size_t read_count;   /* samples of the image that have been saved */
    uint64_t decoded_ns; /* monotonic: up to when samples have been decoded */
    uint64_t sampled_ns, sample_count, busy_count;
    struct sample_row idle; /* samples without a kernel that wait to be saved as one */
    size_t idle_count;
    double idle_values[PLAN_MAX_METRICS];
    enum lull lull;
    sample_listener *listener; /* or NULL */
    void *listener_context;
};

static bool read_availability(struct session *session, struct problem *problem) {
    PARAMETERS(CUpti_PmSampling_GetCounterAvailability_Params, query, .deviceIndex = (size_t)session->device);
    if (!TRY_CUPTI(problem, cuptiPmSamplingGetCounterAvailability, query))
        return false;
    query->pCounterAvailabilityImage = buffer_extend(&session->availability, query->counterAvailabilityImageSize);
    return query->pCounterAvailabilityImage ? TRY_CUPTI(problem, cuptiPmSamplingGetCounterAvailability, query)
                                            : PROBLEM(problem, "out of memory");
}

static bool make_plan(struct session *session, const char *metrics, struct problem *problem) {
    const char *chip = device_prepare_counters(session->device, CUPTI_PROFILER_PM_SAMPLING, problem);
    if (!chip || !read_availability(session, problem))
        return false;
    struct plan *plan = session->plan =
        plan_start(&(struct chip){chip, CUPTI_PROFILER_TYPE_PM_SAMPLING, session->availability.data,
                                  device_dram_bytes_per_cycle(session->device)},
                   problem);
    if (!plan || !plan_add_list(plan, ALWAYS_SAMPLED, problem))
        return false;
    const bool is_whole = plan_add_list(plan, metrics, problem);
    struct problem omissions;
    if (plan_describe_omissions(plan, is_whole ? NULL : problem, &omissions))
        journal_notice(session->journal, "On GPU %d, %s.", session->device, omissions.text);
    /* Nobody asked for these, so they are taken only where there is room. */
    plan_add(plan, "pcie_read_bytes", problem);
    plan_add(plan, "pcie_write_bytes", problem);
    return plan_finish(plan, problem);
}

struct session *session_open(struct journal *journal, CUdevice device, const char *metrics, uint64_t *last_metric_id,
                             struct problem *problem) {
    struct session *session = calloc(1, sizeof *session);
    if (!session) {
        problem_set(problem, "out of memory");
        return NULL;
    }
    session->journal = journal;
    session->device = device;
    if (make_plan(session, metrics, problem)) {
        device_record(journal, device);
        plan_record(session->plan, journal, (unsigned)device, last_metric_id);
    } else {
        session_close(&session);
    }
    return session;
}

void session_listen(struct session *session, sample_listener *listener, void *context) {
    session->listener = listener;
    session->listener_context = context;
}

void session_close(struct session **session) {
    if (!*session)
        return;
    session_disable(*session);
    plan_close(&(*session)->plan);
    buffer_free(&(*session)->availability);
    buffer_free(&(*session)->image);
    free(*session);
    *session = NULL;
}

static bool clear_image(struct session *session, struct problem *problem) {
    PARAMETERS(CUpti_PmSampling_CounterDataImage_Initialize_Params, image, .pPmSamplingObject = session->object,
               .counterDataSize = session->image.size, .pCounterData = session->image.data);
    session->read_count = 0;
    return TRY_CUPTI(problem, cuptiPmSamplingCounterDataImageInitialize, image);
}

static bool make_image(struct session *session, struct problem *problem) {
    const struct names sources = plan_sources(session->plan);
    PARAMETERS(CUpti_PmSampling_GetCounterDataSize_Params, size, .pPmSamplingObject = session->object,
               .pMetricNames = (const char **)sources.items, .numMetrics = sources.count, .maxSamples = IMAGE_SAMPLES);
    buffer_clear(&session->image);
    return TRY_CUPTI(problem, cuptiPmSamplingGetCounterDataSize, size) &&
           (buffer_extend(&session->image, size->counterDataSize) || PROBLEM(problem, "out of memory")) &&
           clear_image(session, problem);
}

/* Turing and GA100 have no timer for this, and count cycles of their system clock, which runs near 1.3 GHz. */
static bool configure(struct session *session, struct problem *problem) {
    const char *chip = session->plan->chip.name;
    const bool has_timer = strncmp(chip, "TU", 2) != 0 && strcmp(chip, "GA100") != 0;
    PARAMETERS(CUpti_PmSampling_SetConfig_Params, config, .pPmSamplingObject = session->object,
               .configSize = session->plan->config.size, .pConfig = session->plan->config.data,
               .hardwareBufferSize = HARDWARE_BUFFER_BYTES,
               .samplingInterval = has_timer ? session->interval_ns : session->interval_ns * 13 / 10,
               .triggerMode = has_timer ? CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL
                                        : CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL);
    return TRY_CUPTI(problem, cuptiPmSamplingSetConfig, config);
}

bool session_enable(struct session *session, uint64_t interval_ns, struct problem *problem) {
    PARAMETERS(CUpti_PmSampling_Enable_Params, enable, .deviceIndex = (size_t)session->device);
    if (!TRY_CUPTI(problem, cuptiPmSamplingEnable, enable))
        return false;
    session->object = enable->pPmSamplingObject;
    session->interval_ns = interval_ns;
    return configure(session, problem) && make_image(session, problem);
}

void session_disable(struct session *session) {
    PARAMETERS(CUpti_PmSampling_Stop_Params, stop, .pPmSamplingObject = session->object);
    PARAMETERS(CUpti_PmSampling_Disable_Params, disable, .pPmSamplingObject = session->object);
    if (session->is_sampling)
        nv.cuptiPmSamplingStop(stop);
    if (session->object)
        nv.cuptiPmSamplingDisable(disable);
    session->object = NULL;
    session->is_sampling = false;
}

const char *session_omitted_metrics(const struct session *session) {
    return session->plan->omitted;
}

bool session_is_enabled(const struct session *session) {
    return session->object;
}

uint64_t session_sample_count(const struct session *session) {
    return session->sample_count;
}

uint64_t session_busy_count(const struct session *session) {
    return session->busy_count;
}

void session_seek_lull(struct session *session, bool is_wanted) {
    session->lull = is_wanted ? LULL_AWAITED : LULL_UNKNOWN;
}

enum lull session_lull(const struct session *session) {
    return session->lull;
}

/* The SMs' clocks differ a little, so the busiest is compared with the slowest. Both counters are always collected. */
static enum lull find_lull(const struct session *session, size_t index) {
    static const char *const names[] = {"sm__cycles_active.max", "sm__cycles_elapsed.min"};
    double cycles[COUNT_OF(names)];
    struct problem ignored;
    if (!catalogue_evaluate(session->plan->catalogue, &session->image, index, (struct names){names, COUNT_OF(names)},
                            cycles, &ignored) ||
        isnan(cycles[0] + cycles[1]))
        return LULL_UNKNOWN;
    return cycles[0] == 0 || cycles[0] + LULL_CYCLES < cycles[1] ? LULL_SEEN : LULL_AWAITED;
}

static void save_idle(struct session *session) {
    if (session->idle_count)
        journal_add(session->journal, &sample_table, &session->idle, 1);
    session->idle_count = 0;
}

/* Idle time may be most of a run, so its samples are joined. Counts add up, and rates average. */
static void save_sample(struct session *session, struct sample_row row) {
    const bool is_idle = row.values.items[ACTIVE_CYCLES] == 0;
    struct sample_row *idle = &session->idle;
    session->busy_count += !is_idle;
    if (!is_idle || row.start_ns != idle->start_ns + idle->duration_ns || session->idle_count == IDLE_SAMPLES_IN_A_ROW)
        save_idle(session);
    if (!is_idle) {
        journal_add(session->journal, &sample_table, &row, 1);
        return;
    }
    if (!session->idle_count++) {
        *idle = (struct sample_row){row.start_ns, 0, row.device, {session->idle_values, row.values.count}};
        memset(session->idle_values, 0, row.values.count * sizeof(double));
    }
    idle->duration_ns += row.duration_ns;
    const double weight = (double)row.duration_ns / (double)idle->duration_ns;
    for (size_t i = 0; i < row.values.count; i++)
        session->idle_values[i] += session->plan->metrics[i].is_rate
                                       ? (row.values.items[i] - session->idle_values[i]) * weight
                                       : row.values.items[i];
}

static void tell_listener(struct session *session, const struct sample_row *row, size_t index, bool shows_peaks) {
    double peaks[PLAN_MAX_METRICS];
    if (shows_peaks)
        plan_find_peaks(session->plan, &session->image, index, peaks);
    session->busy_count += row->values.items[ACTIVE_CYCLES] > 0;
    session->listener(session->listener_context, session->plan, row, shows_peaks ? peaks : NULL);
}

static bool read_sample(struct session *session, size_t index, struct problem *problem) {
    PARAMETERS(CUpti_PmSampling_CounterData_GetSampleInfo_Params, times, .pPmSamplingObject = session->object,
               .pCounterDataImage = session->image.data, .counterDataImageSize = session->image.size,
               .sampleIndex = index);
    double sources[PLAN_MAX_SOURCES], values[PLAN_MAX_METRICS] = {0};
    if (!TRY_CUPTI(problem, cuptiPmSamplingCounterDataGetSampleInfo, times) ||
        !plan_evaluate(session->plan, &session->image, index, sources, problem))
        return false;
    /* The first sample reaches back to when sampling last stopped. */
    const bool is_usable = !session->is_first_sample && times->endTimestamp > times->startTimestamp;
    session->is_first_sample = false;
    if (!is_usable)
        return true;
    if (session->lull == LULL_AWAITED)
        session->lull = find_lull(session, index);
    for (size_t i = 0; i < session->plan->metric_count; i++) {
        values[i] = plan_value(&session->plan->metrics[i], sources);
        if (isnan(values[i]) && session->plan->metrics[i].is_rate)
            values[i] = 0; /* a ratio of nothing, such as the hit rate of an unused cache */
    }
    const bool shows_peaks = values[ACTIVE_CYCLES] > 0 && session->busy_count % PEAK_PERIOD_SAMPLES == 0;
    const struct sample_row row = {times->startTimestamp,
                                   times->endTimestamp - times->startTimestamp,
                                   (uint64_t)session->device,
                                   {values, session->plan->metric_count}};
    session->sample_count++;
    if (session->listener) {
        tell_listener(session, &row, index, shows_peaks);
        return true;
    }
    if (shows_peaks)
        plan_record_peaks(session->plan, session->journal, &session->image, index);
    save_sample(session, row);
    return true;
}

static uint64_t count_waiting(const struct session *session) {
    return (clock_monotonic_ns() - session->decoded_ns) / session->interval_ns;
}

static bool drain(struct session *session, struct problem *problem) {
    /* Clearing takes as long as a few hundred samples, so the image is filled over several turns. */
    if (session->read_count && session->read_count + 2 * count_waiting(session) > IMAGE_SAMPLES * 3 / 4 &&
        !clear_image(session, problem))
        return false;
    const uint64_t expected = count_waiting(session), now_ns = clock_monotonic_ns();
    session->sampled_ns += now_ns - session->decoded_ns;
    session->decoded_ns = now_ns;
    PARAMETERS(CUpti_PmSampling_DecodeData_Params, decode, .pPmSamplingObject = session->object,
               .pCounterDataImage = session->image.data, .counterDataImageSize = session->image.size);
    PARAMETERS(CUpti_PmSampling_GetCounterDataInfo_Params, info, .pCounterDataImage = session->image.data,
               .counterDataImageSize = session->image.size);
    const CUptiResult result = nv.cuptiPmSamplingDecodeData(decode);
    const bool is_full = result == CUPTI_ERROR_OUT_OF_MEMORY ||
                         decode->decodeStopReason == CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL;
    if ((!is_full && !api_check_cupti(result, "cuptiPmSamplingDecodeData", problem)) ||
        !TRY_CUPTI(problem, cuptiPmSamplingGetCounterDataInfo, info))
        return false;
    const uint64_t arrived = info->numCompletedSamples - session->read_count;
    if (is_full || decode->overflow)
        journal_loss(session->journal, LOSS_COUNTER_SAMPLES, expected > arrived ? expected - arrived : 0,
                     "the sampler could not keep up. Use a longer --interval");
    for (; session->read_count < info->numCompletedSamples; session->read_count++)
        if (!read_sample(session, session->read_count, problem))
            return false;
    return !is_full || clear_image(session, problem);
}

static bool check_arrival(const struct session *session, struct problem *problem) {
    const uint64_t patience_ns = SILENT_INTERVALS * session->interval_ns + SILENT_NS / (session->is_sampling ? 1 : 50);
    return session->sample_count || session->sampled_ns < patience_ns ||
           PROBLEM(problem, "no samples arrive, as happens when a virtual machine hides one of the counters") ||
           ADVISE(problem, PROBLEM_OTHER, "Choose fewer with --metrics, or use --counters exact");
}

bool session_advance(struct session *session, bool is_wanted, struct problem *problem) {
    PARAMETERS(CUpti_PmSampling_Start_Params, start, .pPmSamplingObject = session->object);
    PARAMETERS(CUpti_PmSampling_Stop_Params, stop, .pPmSamplingObject = session->object);
    if (session->is_sampling) {
        /* When decoding falls behind, a pause loses nothing, where a full image would. */
        session->is_sampling = is_wanted && count_waiting(session) < IMAGE_SAMPLES / 3;
        if (session->is_sampling && session->interval_ns < SAMPLE_COST_NS)
            return true;
        if ((!session->is_sampling && !TRY_CUPTI(problem, cuptiPmSamplingStop, stop)) || !drain(session, problem) ||
            !check_arrival(session, problem))
            return false;
    }
    if (!session->is_sampling)
        save_idle(session);
    if (session->is_sampling || !is_wanted)
        return true;
    session->is_first_sample = true;
    session->decoded_ns = clock_monotonic_ns();
    return session->is_sampling = TRY_CUPTI(problem, cuptiPmSamplingStart, start);
}
