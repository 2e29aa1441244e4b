/* Rules about what a kernel's instructions are, and what its warps wait for. */
#include "analysis/diagnoses/rules.h"

enum {
    WARP_THREADS = 32,
    /* With 16-bit types, the tensor cores of an H100 do 15 times the work of its FP32 pipes, and a B200's 30 times. */
    TENSOR_SPEED_UP = 32
};

/* Half-empty warps cost where instructions are the limit, and also where warps wait, as each wait serves fewer threads.
 */
struct verdict find_divergence(const struct evidence *evidence) {
    const double threads = fmin(evidence->threads_per_instruction, evidence->working_threads_per_instruction);
    const double *busy = evidence->busy, idle = 1 - threads / WARP_THREADS;
    if (!(idle > 0.35))
        return (struct verdict){0};
    const double pipes = fmax(fmax(busy[UNIT_ISSUE], busy[UNIT_INTEGER]), fmax(busy[UNIT_FP64], busy[UNIT_SPECIAL]));
    const double weight =
        fmax(cost_in_unit(evidence, pipes, idle), idle * (1 - evidence->top_share) * evidence->active_share / 2);
    return verdict_new(
        weight, floor_of(evidence, UNITS_1(UNIT_DRAM)),
        evidence->shape->threads_per_block < WARP_THREADS ? "Use blocks of whole warps: 128 to 256 threads." : NULL,
        "In the mean instruction, only %.3g of a warp's 32 threads take part.", threads);
}

/* Code that means to be double also keeps its data so. Code that is double by accident converts all the time, or reads
 * only narrower values. The special-function pipe does the converting. */
struct verdict find_accidental_fp64(const struct evidence *evidence) {
    const double operations = evidence->flop_fp64 / 2, conversions = evidence->conversions;
    const double load_bytes = evidence->loads.used_bytes / evidence->loads.requests;
    const bool converts_often = conversions > operations / 4,
               has_narrow_data = load_bytes < 6 * evidence->threads_per_instruction;
    if (!(operations > 0 && conversions > operations / 200 && (converts_often || has_narrow_data)))
        return (struct verdict){0};
    const double converting = evidence->busy[UNIT_SPECIAL] * fmin(4 * operations / conversions, 1);
    return verdict_new(cost_in_unit(evidence, fmax(evidence->busy[UNIT_FP64], converts_often ? converting : 0), 1),
                       floor_of(evidence, UNITS_1(UNIT_DRAM) | UNITS_1(UNIT_TENSOR)), NULL,
                       "It does %s FLOP in double precision, with %s conversions between types. The FP64 pipe is at "
                       "%.0f%% of its peak, and the pipe that converts at %.0f%%.",
                       units_scaled(evidence->flop_fp64).text, units_scaled(conversions).text,
                       100 * evidence->busy[UNIT_FP64], 100 * evidence->busy[UNIT_SPECIAL]);
}

static bool is_named_product(const struct kernel *kernel) {
    return g_regex_match_simple("gemm|matmul|conv(?!ert)|cudnn", kernel->name, G_REGEX_CASELESS, 0);
}

/* A product's arithmetic is all multiply-adds. It makes dozens of them for each result, and takes their operands from
 * memory, which a polynomial or an iteration does not. */
static bool is_like_product(const struct evidence *evidence) {
    const double count = evidence->multiply_adds, flop = evidence->flop_fp32 + evidence->flop_fp16;
    const double loads = (evidence->loads.requests + evidence->shared_loads) * WARP_THREADS;
    return 2 * count > 0.9 * flop && count > 0.1 * WARP_THREADS * evidence->instructions &&
           count > 15 * evidence->stores.used_bytes &&
           flop > 8 * (evidence->dram_read_bytes + evidence->dram_write_bytes) && loads > count / 40 &&
           evidence->busy[UNIT_SPECIAL] < evidence->busy[UNIT_FP32] / 2;
}

/* The fix may bring narrower types and larger tiles, so even the bytes are no floor. */
struct verdict find_missed_tensor_cores(const struct evidence *evidence) {
    const double fp32 = evidence->busy[UNIT_FP32];
    const bool has_tensor_cores =
        g_ascii_strtoull(evidence->device->architecture + strcspn(evidence->device->architecture, "0123456789"), NULL,
                         10) >= 80;
    if (!has_tensor_cores || !(evidence->busy[UNIT_TENSOR] < 0.02) || evidence->flop_tensor > 0 ||
        !(isnan(evidence->multiply_adds) ? fp32 > 0.3 && is_named_product(evidence->shape->kernel)
                                         : is_like_product(evidence)))
        return (struct verdict){0};
    return verdict_new(
        0.8 * fmin(evidence->active_share, 1), evidence->fp32_flop_share / TENSOR_SPEED_UP,
        strstr(evidence->shape->kernel->name, "xmma") || strstr(evidence->shape->kernel->name, "sgemm_")
            ? "Allow TF32, as with torch.set_float32_matmul_precision(\"high\"), or use a 16-bit type."
            : NULL,
        "It looks like a matrix product or a convolution. It keeps the FP32 pipe at %.0f%% of its peak, and "
        "the tensor cores idle.",
        100 * fp32);
}

/* A few threads that work while all others wait can keep a unit at its peak, with instructions that are nearly empty.
 */
struct verdict find_barriers(const struct evidence *evidence) {
    const double share = evidence_stalled(evidence, "barrier"), threads = evidence->threads_per_instruction;
    if (!(share > 0.45))
        return (struct verdict){0};
    if (is_under_peaks(evidence))
        return verdict_new(cost_in_waits(evidence, "barrier"), floor_of(evidence, LASTING_UNITS), NULL,
                           "Warps spend %.0f%% of their time waiting for the others of their block, and no unit is "
                           "above %.0f%% of its peak.",
                           100 * share, ceil(100 * evidence->top_share));
    return verdict_new(threads < WARP_THREADS / 2.0 ? share * (1 - threads / WARP_THREADS) : 0,
                       floor_of(evidence, LASTING_UNITS), "Share the work between barriers among all threads.",
                       "Warps spend %.0f%% of their time waiting for the others of their block, and in the mean "
                       "instruction only %.3g of a warp's 32 threads take part.",
                       100 * share, threads);
}

struct verdict find_memory_latency(const struct evidence *evidence) {
    const double share = evidence_stalled(evidence, "long_scoreboard lg_throttle");
    if (!(share > 0.4) || !is_under_peaks(evidence) || evidence->time_ns < SHORTEST_NS)
        return (struct verdict){0};
    const double load_bytes = evidence->loads.used_bytes / evidence->loads.requests / evidence->threads_per_instruction;
    g_autofree char *width = g_strdup_printf(" A thread's mean load is of %.2g byte%s.", load_bytes,
                                             load_bytes < 1.05 && load_bytes > 0.95 ? "" : "s");
    return verdict_new(
        share * (1 - evidence->top_share), floor_of(evidence, LASTING_UNITS), NULL,
        "Warps wait for global memory for %.0f%% of their time, yet DRAM is at only %.0f%% of its peak.%s", 100 * share,
        100 * evidence->busy[UNIT_DRAM], load_bytes >= 0.95 && load_bytes < 15 ? width : "");
}

struct verdict find_other_waits(const struct evidence *evidence) {
    struct stall stalls[STALL_KINDS + 1];
    evidence_list_stalls(evidence, stalls);
    const struct stall *first =
        stalls[0].reason && g_str_has_prefix(stalls[0].reason, "selected") ? &stalls[1] : stalls;
    if (!first->reason || !is_under_peaks(evidence) || evidence->time_ns < SHORTEST_NS)
        return (struct verdict){0};
    return verdict_new(1 - evidence->top_share, floor_of(evidence, LASTING_UNITS), NULL,
                       "No unit is above %.0f%% of its peak. For %.0f%% of their time, warps %s.",
                       ceil(100 * evidence->top_share), 100 * first->share, first->meaning);
}
