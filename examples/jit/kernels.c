#include "kernels.h"

enum {
    GEMM_ROWS = 4,
    GEMM_COLUMNS = 16,
    GEMM_DEPTH = 256,
    DOT_FLOATS = 4096,
    DOT_SUMS = 8 /* the dot product leaves partial sums, which add up to the result */
};

/* out = a b, for 4 rows and two vectors' width of columns at a time. Limited by the multipliers. */
static void generate_gemm(struct assembler *as) {
    const int lanes = lane_count(as), b_vector = 2 * GEMM_ROWS, a_vector = b_vector + 2;
    for (int column = 0; column < GEMM_COLUMNS; column += 2 * lanes) {
        for (int sum = 0; sum < 2 * GEMM_ROWS; sum++)
            EMIT(zero, as, sum);
        const size_t loop = EMIT(repeat, as, GEMM_DEPTH);
        EMIT(load, as, b_vector, RSI, column);
        EMIT(load, as, b_vector + 1, RSI, column + lanes);
        for (int row = 0; row < GEMM_ROWS; row++) {
            EMIT(broadcast, as, a_vector, RDI, row * GEMM_DEPTH);
            EMIT(multiply_add, as, 2 * row, a_vector, b_vector);
            EMIT(multiply_add, as, 2 * row + 1, a_vector, b_vector + 1);
        }
        EMIT(advance, as, RDI, 1);
        EMIT(advance, as, RSI, GEMM_COLUMNS);
        EMIT(end_repeat, as, loop);
        for (int sum = 0; sum < 2 * GEMM_ROWS; sum++)
            EMIT(store, as, sum, RDX, sum / 2 * GEMM_COLUMNS + column + sum % 2 * lanes);
        EMIT(advance, as, RDI, -GEMM_DEPTH);
        EMIT(advance, as, RSI, -GEMM_DEPTH * GEMM_COLUMNS);
    }
    EMIT(return, as);
}

static bool is_gemm_correct(const float *a, const float *b, const float *out) {
    for (int i = 0; i < GEMM_ROWS * GEMM_COLUMNS; i++) {
        float sum = 0;
        for (int k = 0; k < GEMM_DEPTH; k++)
            sum += a[i / GEMM_COLUMNS * GEMM_DEPTH + k] * b[k * GEMM_COLUMNS + i % GEMM_COLUMNS];
        if (out[i] != sum)
            return false;
    }
    return true;
}

/* out = a[0] a + b, over arrays too large for the nearest caches. Limited by memory. */
static void generate_axpy(struct assembler *as) {
    const int lanes = lane_count(as);
    EMIT(broadcast, as, 0, RDI, 0);
    const size_t loop = EMIT(repeat, as, ARRAY_FLOATS / lanes);
    EMIT(load, as, 1, RDI, 0);
    EMIT(load, as, 2, RSI, 0);
    EMIT(multiply_add, as, 2, 0, 1);
    EMIT(store, as, 2, RDX, 0);
    EMIT(advance, as, RDI, lanes);
    EMIT(advance, as, RSI, lanes);
    EMIT(advance, as, RDX, lanes);
    EMIT(end_repeat, as, loop);
    EMIT(return, as);
}

static bool is_axpy_correct(const float *a, const float *b, const float *out) {
    for (int i = 0; i < ARRAY_FLOATS; i++)
        if (out[i] != a[0] * a[i] + b[i])
            return false;
    return true;
}

/* One running sum, so each step waits for the one before. Limited by latency. */
static void generate_dot(struct assembler *as) {
    const int lanes = lane_count(as);
    EMIT(zero, as, 0);
    EMIT(store, as, 0, RDX, DOT_SUMS - lanes);
    const size_t loop = EMIT(repeat, as, DOT_FLOATS / lanes);
    EMIT(load, as, 1, RDI, 0);
    EMIT(load, as, 2, RSI, 0);
    EMIT(multiply_add, as, 0, 1, 2);
    EMIT(advance, as, RDI, lanes);
    EMIT(advance, as, RSI, lanes);
    EMIT(end_repeat, as, loop);
    EMIT(store, as, 0, RDX, 0);
    EMIT(return, as);
}

static bool is_dot_correct(const float *a, const float *b, const float *out) {
    float difference = 0;
    for (int i = 0; i < DOT_FLOATS; i++)
        difference += a[i] * b[i] - (i < DOT_SUMS ? out[i] : 0);
    return difference == 0;
}

const struct kernel kernels[KERNEL_COUNT] = {
    {"gemm_4x16x256", 0.5, 2.0 * GEMM_ROWS *GEMM_COLUMNS *GEMM_DEPTH, generate_gemm, is_gemm_correct},
    {"axpy_1048576", 0.3, 2.0 * ARRAY_FLOATS, generate_axpy, is_axpy_correct},
    {"dot_4096", 0.2, 2.0 * DOT_FLOATS, generate_dot, is_dot_correct},
};
