/* CUPTI's host side, with a small catalogue. Each counter needs some of a few settings of the hardware, and each
 * setting takes a pass. */
#include "sim.h"

#include <dlfcn.h>
#include <math.h>

#define CYCLES_PER_NS 1.5
/* Slower than the driver says, as on cards that lower their memory clock for CUDA. */
#define DRAM_CYCLES_PER_NS 0.9

enum setting {
    COMMON = 1,
    PIPES = 2,
    PATCHED_CODE = 4,
    STALLS = 8
};

/* A name that ends in `_` stands for all that start with it. Values are the sum over the SMs. */
static const struct metric {
    const char *name;
    unsigned settings;
    bool can_be_sampled;
    double per_block, per_busy_ns, per_ns;
} metrics[] = {
    {"gpu__time_duration", COMMON, false, .per_ns = 1},
    {"sm__cycles_elapsed", COMMON, true, .per_ns = CYCLES_PER_NS * SIM_SMS},
    {"sm__cycles_active", COMMON, true, .per_busy_ns = CYCLES_PER_NS * SIM_SMS},
    {"sm__warps_active", COMMON, false, .per_busy_ns = 32 * CYCLES_PER_NS * SIM_SMS},
    {"sm__warps_active_realtime", COMMON, true, .per_busy_ns = 32 * CYCLES_PER_NS * SIM_SMS},
    {"sm__inst_executed", COMMON, false, .per_block = SIM_BLOCK_INSTRUCTIONS},
    {"sm__inst_executed_realtime", COMMON, true, .per_block = SIM_BLOCK_INSTRUCTIONS},
    {"sm__inst_executed_pipe_fma", COMMON, true, .per_block = 10},
    {"sm__inst_executed_pipe_fmaheavy_realtime", COMMON, true, .per_block = 6},
    {"sm__inst_executed_pipe_fmalite_realtime", COMMON, true, .per_block = 4},
    {"sm__pipe_fma_cycles_active", COMMON, true, .per_busy_ns = 16 * CYCLES_PER_NS * SIM_SMS},
    {"sm__pipe_tensor_cycles_active", COMMON, true, .per_block = 0},
    {"sm__pipe_fp64_cycles_active", COMMON, true, .per_block = 0},
    {"dram__bytes_read", COMMON, true, .per_block = SIM_BLOCK_READ_BYTES},
    {"dram__bytes_write", COMMON, true, .per_block = 1024},
    {"dram__read_throughput", COMMON, true, .per_block = SIM_BLOCK_READ_BYTES},
    {"dram__write_throughput", COMMON, true, .per_block = 1024},
    {"dram__cycles_elapsed", COMMON, true, .per_ns = DRAM_CYCLES_PER_NS * SIM_SMS},
    {"lts__t_sectors", COMMON, true, .per_block = 100},
    {"pcie__read_bytes", COMMON, true, .per_block = 0},
    {"pcie__write_bytes", COMMON, true, .per_block = 0},
    {"sm__inst_executed_pipe_lsu", PIPES, true, .per_block = 7},
    {"sm__warps_launched", PIPES, false, .per_block = SIM_BLOCK_THREADS / 32.0},
    {"smsp__sass_thread_inst_executed_op_dfma_pred_on", PATCHED_CODE, false, .per_block = SIM_BLOCK_FMAS},
    {"smsp__sass_thread_inst_executed_op_", PATCHED_CODE, false, .per_block = 0},
    {"smsp__warps_issue_stalled_", STALLS, false, .per_block = 5},
    {"sm__throughput", COMMON | PIPES | STALLS, false, .per_block = 3},
};

struct CUpti_Profiler_Host_Object {
    bool is_sampling, is_spoilt;
    unsigned nvperf_version;
    struct config config;
    const char *names[COUNT_OF(metrics)];
};

static bool is_named(const struct metric *metric, const char *start) {
    return strncmp(metric->name, start, strlen(start)) == 0;
}

/* As in the real catalogues: 12.8 has no bytes or sectors, and the FP32 pipe has other counters on some chips. */
static bool can_be_sampled(const CUpti_Profiler_Host_Object *host, const struct metric *metric) {
    if (is_named(metric, "dram__bytes") || is_named(metric, "lts__"))
        return host->nvperf_version > 26;
    if (strcmp(metric->name, "sm__inst_executed_pipe_fma") == 0 && strcmp(device_chip(), "GA102") == 0)
        return false;
    if (is_named(metric, "sm__inst_executed_pipe_fma"))
        return strcmp(device_chip(), "GB100") != 0;
    return metric->can_be_sampled;
}

static const struct metric *find_metric(const CUpti_Profiler_Host_Object *host, const char *name) {
    static const char *const suffixes[] = {"",
                                           ".sum",
                                           ".avg",
                                           ".min",
                                           ".max",
                                           ".sum.peak_sustained",
                                           ".avg.peak_sustained",
                                           ".avg.pct_of_peak_sustained_elapsed"};
    const size_t base = strcspn(name, ".");
    bool has_valid_suffix = false;
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        has_valid_suffix |= strcmp(name + base, suffixes[i]) == 0;
    for (const struct metric *metric = metrics; has_valid_suffix && metric < metrics + COUNT_OF(metrics); metric++) {
        const size_t length = strlen(metric->name);
        if (strncmp(name, metric->name, length) == 0 && (length == base || metric->name[length - 1] == '_'))
            return !host->is_sampling || can_be_sampled(host, metric) ? metric : NULL;
    }
    return NULL;
}

CUptiResult cuptiProfilerHostGetSupportedChips(CUpti_Profiler_Host_GetSupportedChips_Params *call) {
    static const char *const chips[] = {"GA100", "GH100"};
    call->ppChipNames = chips;
    ANSWER(&call->numChips, COUNT_OF(chips));
}

CUptiResult cuptiProfilerHostInitialize(CUpti_Profiler_Host_Initialize_Params *call) {
    MAY_FAIL;
    REFUSE_GROWN(call, pHostObject);
    if (sim_cupti_version >= 130200) /* it clears the member that it added, whatever the size */
        memset((char *)call + call->structSize, 0, sizeof(uintptr_t));
    void *nvperf = dlopen("libnvperf_host.so", RTLD_LAZY);
    const unsigned *version = nvperf ? dlsym(nvperf, "sim_nvperf_version") : NULL;
    if (!version)
        return CUPTI_ERROR_NOT_INITIALIZED;
    call->pHostObject = calloc(1, sizeof *call->pHostObject);
    call->pHostObject->nvperf_version = *version;
    call->pHostObject->is_sampling = call->profilerType == CUPTI_PROFILER_TYPE_PM_SAMPLING;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostDeinitialize(CUpti_Profiler_Host_Deinitialize_Params *call) {
    free(call->pHostObject);
    ANSWER(&call->pHostObject, NULL);
}

CUptiResult cuptiProfilerHostGetBaseMetrics(CUpti_Profiler_Host_GetBaseMetrics_Params *call) {
    MAY_FAIL;
    call->ppMetricNames = call->pHostObject->names;
    call->numMetrics = 0;
    for (size_t i = 0; call->metricType == CUPTI_METRIC_TYPE_COUNTER && i < COUNT_OF(metrics); i++)
        if (find_metric(call->pHostObject, metrics[i].name))
            call->ppMetricNames[call->numMetrics++] = metrics[i].name;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetMetricProperties(CUpti_Profiler_Host_GetMetricProperties_Params *call) {
    MAY_FAIL;
    REFUSE_GROWN(call, metricType);
    if (sim_cupti_version < 130000 && !strchr(call->pMetricName, '.'))
        return CUPTI_ERROR_INVALID_METRIC_NAME;
    call->pDescription = "a simulated counter";
    call->pDimUnit = "unit";
    call->metricType = CUPTI_METRIC_TYPE_COUNTER;
    return find_metric(call->pHostObject, call->pMetricName) ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_METRIC_NAME;
}

/* Each call starts a new pass. */
CUptiResult cuptiProfilerHostConfigAddMetrics(CUpti_Profiler_Host_ConfigAddMetrics_Params *call) {
    MAY_FAIL;
    CUpti_Profiler_Host_Object *host = call->pHostObject;
    unsigned needs[COUNT_OF(metrics)] = {0};
    for (size_t i = 0; i < call->numMetrics; i++) {
        const struct metric *metric = find_metric(host, call->ppMetricNames[i]);
        if ((host->is_spoilt |= !metric || !strchr(call->ppMetricNames[i], '.')))
            return CUPTI_ERROR_INVALID_METRIC_NAME;
        needs[metric - metrics] = metric->settings;
    }
    for (unsigned setting = COMMON; setting <= STALLS; setting *= 2) {
        bool is_used = false;
        for (size_t i = 0; i < COUNT_OF(metrics); i++) {
            host->config.passes[i] |= (uint64_t) !!(needs[i] & setting) << host->config.pass_count;
            is_used |= needs[i] & setting;
        }
        host->config.pass_count += is_used;
    }
    return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetConfigImageSize(CUpti_Profiler_Host_GetConfigImageSize_Params *call) {
    ANSWER(&call->configImageSize, sizeof(struct config));
}

CUptiResult cuptiProfilerHostGetConfigImage(CUpti_Profiler_Host_GetConfigImage_Params *call) {
    ANSWER((struct config *)(void *)call->pConfigImage, call->pHostObject->config);
}

CUptiResult cuptiProfilerHostGetNumOfPasses(CUpti_Profiler_Host_GetNumOfPasses_Params *call) {
    ANSWER(&call->numOfPasses, ((struct config *)(void *)call->pConfigImage)->pass_count);
}

CUptiResult image_initialize(uint8_t *data, size_t size) {
    memset(data, 0, size);
    ((struct image *)(void *)data)->capacity = (size - image_size(0)) / sizeof(struct reading);
    return CUPTI_SUCCESS;
}

/* Blocks go to the SMs in turn. */
static double evaluate(const struct metric *metric, const char *name, const struct reading *reading) {
    if (strstr(name, "pct_of_peak"))
        return 100 * reading->blocks * metric->per_block /
               (SIM_DRAM_BYTES_PER_CYCLE * DRAM_CYCLES_PER_NS * (double)(reading->end_ns - reading->start_ns));
    if (strstr(name, "peak_sustained"))
        return 64 * (strstr(name, ".sum") ? SIM_SMS : 1);
    if (reading->has_hung_kernel && strcmp(name, "sm__cycles_active.max") == 0)
        return CYCLES_PER_NS * (double)(reading->end_ns - reading->start_ns);
    const double share = strstr(name, ".sum") ? 1 : 1.0 / SIM_SMS, blocks = reading->blocks * share;
    const double whole = strstr(name, ".min") ? floor(blocks) : strstr(name, ".max") ? ceil(blocks) : blocks;
    return whole * metric->per_block * (1 + reading->inflation) +
           share * (metric->per_busy_ns * reading->busy_ns +
                    metric->per_ns * (double)(reading->end_ns - reading->start_ns));
}

CUptiResult cuptiProfilerHostEvaluateToGpuValues(CUpti_Profiler_Host_EvaluateToGpuValues_Params *call) {
    MAY_FAIL;
    const struct image *image = (const void *)call->pCounterDataImage;
    if (call->rangeIndex >= image->count)
        return CUPTI_ERROR_INVALID_PARAMETER;
    const struct reading *reading = &image->readings[call->rangeIndex];
    for (size_t i = 0; i < call->numMetrics; i++) {
        const struct metric *metric = find_metric(call->pHostObject, call->ppMetricNames[i]);
        if (!metric)
            return CUPTI_ERROR_INVALID_METRIC_NAME;
        const uint64_t passes = image->config.passes[metric - metrics];
        call->pMetricValues[i] =
            passes && !(passes & ~reading->passes) ? evaluate(metric, call->ppMetricNames[i], reading) : NAN;
    }
    return CUPTI_SUCCESS;
}
