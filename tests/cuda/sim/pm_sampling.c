/* Sampled counters, worked out from the machine's history of kernels when they are decoded. */
#include "sim.h"

#include <signal.h>

struct CUpti_PmSampling_Object {
    struct gpu *gpu;
    struct config config;
    uint64_t interval_ns, next_run;
    uint64_t decoded_ns, next_end_ns, stopped_ns; /* the first sample after a start spans the pause */
};

CUptiResult cuptiPmSamplingGetCounterAvailability(CUpti_PmSampling_GetCounterAvailability_Params *call) {
    ANSWER(&call->counterAvailabilityImageSize, 16);
}

CUptiResult cuptiPmSamplingEnable(CUpti_PmSampling_Enable_Params *call) {
    MAY_FAIL;
    struct gpu *gpu = device_gpu((CUdevice)call->deviceIndex);
    pid_t holder = gpu->sampler;
    if ((holder && kill(holder, 0) == 0) || !atomic_compare_exchange_strong(&gpu->sampler, &holder, getpid()))
        return CUPTI_ERROR_HARDWARE_BUSY;
    call->pPmSamplingObject = malloc(sizeof *call->pPmSamplingObject);
    *call->pPmSamplingObject = (CUpti_PmSampling_Object){gpu, .decoded_ns = clock_recording_ns()};
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingDisable(CUpti_PmSampling_Disable_Params *call) {
    MAY_FAIL;
    call->pPmSamplingObject->gpu->sampler = 0;
    free(call->pPmSamplingObject);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingSetConfig(CUpti_PmSampling_SetConfig_Params *call) {
    MAY_FAIL;
    CUpti_PmSampling_Object *sampler = call->pPmSamplingObject;
    const bool uses_timer = call->triggerMode == CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL;
    memcpy(&sampler->config, call->pConfig, sizeof sampler->config);
    sampler->interval_ns = uses_timer ? call->samplingInterval : call->samplingInterval * 10 / 13;
    const bool lacks_trigger = uses_timer && strcmp(device_chip(), "GA100") == 0;
    return lacks_trigger || sampler->config.pass_count != 1 ? CUPTI_ERROR_NOT_SUPPORTED : CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingStart(CUpti_PmSampling_Start_Params *call) {
    CUpti_PmSampling_Object *sampler = call->pPmSamplingObject;
    sampler->next_end_ns = clock_recording_ns() + sampler->interval_ns;
    ANSWER(&sampler->stopped_ns, NEVER);
}

CUptiResult cuptiPmSamplingStop(CUpti_PmSampling_Stop_Params *call) {
    ANSWER(&call->pPmSamplingObject->stopped_ns, clock_recording_ns());
}

CUptiResult cuptiPmSamplingGetCounterDataSize(CUpti_PmSampling_GetCounterDataSize_Params *call) {
    /* More than was asked for, so that tests on a busy machine lose no samples. */
    ANSWER(&call->counterDataSize, image_size(call->maxSamples * (sim_has_obstacle("image") ? 1 : 16)));
}

CUptiResult cuptiPmSamplingCounterDataImageInitialize(CUpti_PmSampling_CounterDataImage_Initialize_Params *call) {
    MAY_FAIL;
    return image_initialize(call->pCounterData, call->counterDataSize);
}

static struct reading take_sample(CUpti_PmSampling_Object *sampler) {
    struct reading sample = {sampler->decoded_ns, sampler->next_end_ns, .passes = 1};
    for (; sampler->next_run < sampler->gpu->run_count; sampler->next_run++) {
        const struct run run = sampler->gpu->runs[sampler->next_run % SIM_HISTORY];
        const uint64_t from_ns = run.start_ns > sample.start_ns ? run.start_ns : sample.start_ns;
        const uint64_t to_ns = run.end_ns < sample.end_ns ? run.end_ns : sample.end_ns;
        if (to_ns > from_ns) {
            sample.busy_ns += (double)(to_ns - from_ns);
            sample.blocks += (double)(run.blocks * (to_ns - from_ns)) / (double)(run.end_ns - run.start_ns);
        }
        if (run.end_ns > sample.end_ns)
            break;
    }
    sample.has_hung_kernel = sampler->gpu->hung_owner && kill(sampler->gpu->hung_owner, 0) == 0;
    sampler->decoded_ns = sample.end_ns;
    sampler->next_end_ns += sampler->interval_ns;
    return sample;
}

/* It appends to the image, and loses what does not fit. */
CUptiResult cuptiPmSamplingDecodeData(CUpti_PmSampling_DecodeData_Params *call) {
    MAY_FAIL;
    CUpti_PmSampling_Object *sampler = call->pPmSamplingObject;
    struct image *image = (void *)call->pCounterDataImage;
    const uint64_t until_ns = sampler->stopped_ns == NEVER ? clock_recording_ns() : sampler->stopped_ns;
    CUptiResult result = CUPTI_SUCCESS;
    image->config = sampler->config;
    while (sampler->next_end_ns <= until_ns && !sim_has_obstacle("silence")) {
        const struct reading sample = take_sample(sampler);
        if (image->count < image->capacity)
            image->readings[image->count++] = sample;
        else
            result = CUPTI_ERROR_OUT_OF_MEMORY;
    }
    return result;
}

CUptiResult cuptiPmSamplingGetCounterDataInfo(CUpti_PmSampling_GetCounterDataInfo_Params *call) {
    ANSWER(&call->numCompletedSamples, ((const struct image *)(const void *)call->pCounterDataImage)->count);
}

CUptiResult cuptiPmSamplingCounterDataGetSampleInfo(CUpti_PmSampling_CounterData_GetSampleInfo_Params *call) {
    const struct image *image = (const void *)call->pCounterDataImage;
    call->startTimestamp = image->readings[call->sampleIndex].start_ns;
    ANSWER(&call->endTimestamp, image->readings[call->sampleIndex].end_ns);
}
