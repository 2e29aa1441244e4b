#include "cuda/pc_sampling.h"

#include "base/clock.h"
#include "cuda/calls.h"
#include "cuda/pc_tally.h"
#include "guest/capture.h"
#include "guest/exit_handlers.h"
#include "guest/guest.h"
#include "guest/options.h"
#include "journal/loss.h"

#include <math.h>
#include <pthread.h>

enum {
    MAX_REASONS = 128,
    INSTRUCTIONS_AT_A_TIME = 4096
};
#define TYPICAL_CYCLES_PER_NS 1.75
#define DRAIN_PERIOD_NS NS_PER_S
/* Samples are saved whenever the run has grown by a quarter, so a long run saves them ever more rarely. */
#define SAVE_SHARE 4

struct sampled_context {
    CUcontext handle;
    uint32_t device;
    bool is_paused;
    struct sampled_context *next;
    uint32_t reason_indexes[MAX_REASONS], reason_ids[MAX_REASONS]; /* CUPTI's, and ours */
    size_t reason_count;
    /* `lent` is given to CUPTI, which leaves its last samples there. `own` receives those that we ask for. */
    struct sample_buffer {
        CUpti_PCSamplingData data;
        CUpti_PCSamplingPCData instructions[INSTRUCTIONS_AT_A_TIME];
        CUpti_PCSamplingStallReason *reasons;
    } lent, own;
};

static struct {
    struct journal *journal;
    uint32_t period; /* the base-2 logarithm of the cycles between samples; 0 when off */
    pthread_mutex_t lock;
    struct sampled_context *contexts;
    _Atomic uint64_t paused_devices; /* a mask of those whose counters are being measured */
    uint64_t started_ns, next_drain_ns, next_save_ns;
} sampling = {.lock = PTHREAD_MUTEX_INITIALIZER};

void pc_sampling_start(struct journal *journal) {
    sampling.journal = journal;
    const double cycles = (double)guest_options()->interval_ns * TYPICAL_CYCLES_PER_NS;
    /* Dropping the fraction of the logarithm, after multiplying by the root of 2, rounds it to the nearest. */
    sampling.period = guest_options()->wants_pc_sampling ? 63 - __builtin_clzll((uint64_t)(cycles * M_SQRT2) | 1) : 0;
    sampling.started_ns = clock_monotonic_ns();
}

bool pc_sampling_is_on(void) {
    return sampling.period;
}

static bool prepare_buffer(struct sample_buffer *buffer, size_t reason_count) {
    buffer->data = (CUpti_PCSamplingData){
        .size = sizeof buffer->data, .collectNumPcs = INSTRUCTIONS_AT_A_TIME, .pPcData = buffer->instructions};
    buffer->reasons = calloc(INSTRUCTIONS_AT_A_TIME * reason_count, sizeof *buffer->reasons);
    for (size_t i = 0; buffer->reasons && i < INSTRUCTIONS_AT_A_TIME; i++)
        buffer->instructions[i] = (CUpti_PCSamplingPCData){.size = sizeof *buffer->instructions,
                                                           .stallReason = buffer->reasons + i * reason_count};
    return buffer->reasons;
}

static bool choose_reasons(struct sampled_context *context, struct problem *problem) {
    char texts[MAX_REASONS][CUPTI_STALL_REASON_STRING_SIZE] = {0}, *names[MAX_REASONS];
    uint32_t indexes[MAX_REASONS];
    size_t count = 0;
    for (size_t i = 0; i < MAX_REASONS; i++)
        names[i] = texts[i];
    if (!TRY_CUPTI(problem, cuptiPCSamplingGetNumStallReasons,
                   (&(CUpti_PCSamplingGetNumStallReasonsParams){CUpti_PCSamplingGetNumStallReasonsParamsSize, NULL,
                                                                context->handle, &count})))
        return false;
    CUpti_PCSamplingGetStallReasonsParams list = {CUpti_PCSamplingGetStallReasonsParamsSize, NULL,    context->handle,
                                                  count < MAX_REASONS ? count : MAX_REASONS, indexes, names};
    if (!TRY_CUPTI(problem, cuptiPCSamplingGetStallReasons, &list))
        return false;
    for (size_t i = 0; i < list.numStallReasons; i++)
        if ((context->reason_ids[context->reason_count] = pc_tally_reason(sampling.journal, names[i])))
            context->reason_indexes[context->reason_count++] = indexes[i];
    return context->reason_count || PROBLEM(problem, "CUPTI knows no stall reasons for this GPU");
}

static bool configure(struct sampled_context *context, struct problem *problem) {
    if (!choose_reasons(context, problem))
        return false;
    if (!prepare_buffer(&context->lent, context->reason_count) || !prepare_buffer(&context->own, context->reason_count))
        return PROBLEM(problem, "out of memory");
#define ATTRIBUTE(type, ...)                                                                                           \
    {                                                                                                                  \
        CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_##type, .attributeData = { __VA_ARGS__ }                             \
    }
    CUpti_PCSamplingConfigurationInfo attributes[] = {
        ATTRIBUTE(SAMPLING_PERIOD, .samplingPeriodData = {sampling.period}),
        ATTRIBUTE(STALL_REASON, .stallReasonData = {context->reason_count, context->reason_indexes}),
        ATTRIBUTE(COLLECTION_MODE, .collectionModeData = {CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS}),
        ATTRIBUTE(SAMPLING_DATA_BUFFER, .samplingDataBufferData = {&context->lent.data})};
#undef ATTRIBUTE
    CUpti_PCSamplingConfigurationInfoParams configuration = {CUpti_PCSamplingConfigurationInfoParamsSize, NULL,
                                                             context->handle, COUNT_OF(attributes), attributes};
    return TRY_CUPTI(problem, cuptiPCSamplingSetConfigurationAttribute, &configuration);
}

static bool disable(const struct sampled_context *context) {
    return nv.cuptiPCSamplingDisable(
               &(CUpti_PCSamplingDisableParams){CUpti_PCSamplingDisableParamsSize, NULL, context->handle}) == 0;
}

static void free_context(struct sampled_context *context) {
    free(context->lent.reasons);
    free(context->own.reasons);
    free(context);
}

static bool add_context(CUcontext handle, uint32_t device, bool is_paused, struct problem *problem) {
    struct sampled_context *context = calloc(1, sizeof *context);
    if (!context)
        return PROBLEM(problem, "out of memory");
    context->handle = handle;
    context->device = device;
    context->next = sampling.contexts;
    if ((context->is_paused = is_paused)) {
        sampling.contexts = context;
        return true;
    }
    CUpti_PCSamplingEnableParams enable = {CUpti_PCSamplingEnableParamsSize, NULL, handle};
    const bool is_enabled = TRY_CUPTI(problem, cuptiPCSamplingEnable, &enable);
    if (is_enabled && configure(context, problem)) {
        sampling.contexts = context;
        return true;
    }
    if (!is_enabled || disable(context))
        free_context(context);
    return false;
}

/* The libraries behind PC sampling load after the guest's exit handler is set, so theirs run before it. */
static void end_early(void) {
    KEEP_ERRNO;
    if (guest_journal() == sampling.journal)
        pc_sampling_on_context_end(NULL);
}

void pc_sampling_on_new_context(CUcontext context, uint32_t device) {
    if (!sampling.period || !(guest_options()->devices >> device & 1))
        return;
    struct problem problem;
    pthread_mutex_lock(&sampling.lock);
    if (!add_context(context, device, sampling.paused_devices >> device & 1, &problem))
        guest_warn("no PC sampling on GPU %u: %s.", device, problem.text);
    pthread_mutex_unlock(&sampling.lock);
    exit_handlers_add(end_early);
}

static void take_samples(const struct sampled_context *context, CUpti_PCSamplingData *data) {
    for (size_t i = 0; capture_is_open() && i < data->totalNumPcs; i++) {
        const CUpti_PCSamplingPCData *instruction = &data->pPcData[i];
        for (size_t j = 0; j < instruction->stallReasonCount; j++)
            for (size_t k = 0; k < context->reason_count; k++)
                if (context->reason_indexes[k] == instruction->stallReason[j].pcSamplingStallReasonIndex &&
                    instruction->stallReason[j].samples)
                    pc_tally_add(sampling.journal, instruction, context->reason_ids[k],
                                 instruction->stallReason[j].samples);
    }
    if (data->droppedSamples || data->hardwareBufferFull)
        journal_loss(sampling.journal, LOSS_PC_SAMPLES, data->droppedSamples,
                     "the GPU's buffer for them was full. Use a longer --interval");
    data->totalNumPcs = data->droppedSamples = data->hardwareBufferFull = 0;
}

static void drain(struct sampled_context *context) {
    CUpti_PCSamplingGetDataParams request = {CUpti_PCSamplingGetDataParamsSize, NULL, context->handle,
                                             &context->own.data};
    struct problem problem;
    for (bool has_more = !context->is_paused; has_more; take_samples(context, &context->own.data)) {
        if (!TRY_CUPTI(&problem, cuptiPCSamplingGetData, &request)) {
            journal_loss(sampling.journal, LOSS_PC_SAMPLES, 0, problem.text);
            return;
        }
        has_more = context->own.data.remainingNumPcs && context->own.data.totalNumPcs;
    }
}

void pc_sampling_drain(void) {
    if (!sampling.period)
        return;
    pthread_mutex_lock(&sampling.lock);
    for (struct sampled_context *context = sampling.contexts; context; context = context->next)
        drain(context);
    pthread_mutex_unlock(&sampling.lock);
}

/* Takes the last samples of a context that is no longer in the list. */
static void end_context(struct sampled_context *context) {
    drain(context);
    if (context->is_paused || disable(context)) { /* or else CUPTI may still write to its buffer */
        take_samples(context, &context->lent.data);
        free_context(context);
    }
}

/* The kernels that are queued would go unsampled otherwise. */
static void wait_for_kernels(const struct sampled_context *context) {
    if (context->is_paused || nv.cuCtxPushCurrent(context->handle) != CUDA_SUCCESS)
        return;
    nv.cuCtxSynchronize();
    nv.cuCtxPopCurrent(&(CUcontext){0});
}

bool pc_sampling_is_paused(uint32_t device) {
    return sampling.paused_devices >> device & 1;
}

/* Each context of the GPU is ended and added anew, because CUPTI forgets its configuration when it is disabled. */
void pc_sampling_set_paused(uint32_t device, bool is_paused) {
    if (!sampling.period || pc_sampling_is_paused(device) == is_paused)
        return;
    pthread_mutex_lock(&sampling.lock);
    sampling.paused_devices ^= UINT64_C(1) << device;
    struct sampled_context *next = sampling.contexts;
    sampling.contexts = NULL;
    for (struct sampled_context *context; (context = next);) {
        next = context->next;
        if (context->device != device) {
            context->next = sampling.contexts;
            sampling.contexts = context;
            continue;
        }
        const CUcontext handle = context->handle;
        struct problem problem;
        wait_for_kernels(context);
        end_context(context);
        if (!add_context(handle, device, is_paused, &problem))
            journal_loss(sampling.journal, LOSS_PC_SAMPLES, 0, problem.text);
    }
    pthread_mutex_unlock(&sampling.lock);
    if (!is_paused)
        exit_handlers_add(end_early);
}

uint64_t pc_sampling_find_function(uint32_t checksum, const char *name) {
    pthread_mutex_lock(&sampling.lock);
    const uint64_t id = pc_tally_function(sampling.journal, checksum, name);
    pthread_mutex_unlock(&sampling.lock);
    return id;
}

/* NULL ends them all. */
void pc_sampling_on_context_end(CUcontext handle) {
    if (!sampling.period)
        return;
    pthread_mutex_lock(&sampling.lock);
    for (struct sampled_context **link = &sampling.contexts, *context; (context = *link);) {
        if (handle && context->handle != handle) {
            link = &context->next;
            continue;
        }
        *link = context->next;
        end_context(context);
    }
    pthread_mutex_unlock(&sampling.lock);
}

/* Before an exec, sampling is ended for its last samples. The exec may fail, and the program launch more. */
static void end_for_good(void) {
    static uint32_t ended_at_call;
    if (ended_at_call && ended_at_call != calls_count())
        journal_loss(sampling.journal, LOSS_PC_SAMPLES, 0, "sampling ended at an exec that failed");
    pthread_mutex_lock(&sampling.lock);
    ended_at_call = sampling.contexts || ended_at_call ? calls_count() : 0;
    pthread_mutex_unlock(&sampling.lock);
    pc_sampling_on_context_end(NULL);
}

void pc_sampling_collect(bool last) {
    const uint64_t now_ns = clock_monotonic_ns();
    if (!sampling.period || (!last && now_ns < sampling.next_drain_ns))
        return;
    sampling.next_drain_ns = now_ns + DRAIN_PERIOD_NS;
    if (last)
        end_for_good();
    pc_sampling_drain();
    if (!last && now_ns < sampling.next_save_ns)
        return;
    sampling.next_save_ns = now_ns + (now_ns - sampling.started_ns) / SAVE_SHARE;
    pthread_mutex_lock(&sampling.lock);
    pc_tally_save(sampling.journal);
    pthread_mutex_unlock(&sampling.lock);
}
