// Pairs like those of planted.cu, in kernels of the kinds that applications have.
#include "pairs.cuh"

#include <mma.h>

// A step of particles that are stored as structures of eight numbers, or as eight arrays.
template <bool MENDED> __global__ void particles(float *out, const float *in, int count) {
    const int i = thread_index();
    const float *particle = MENDED ? in + i : in + 8 * i;
    const float position = particle[0], speed = particle[MENDED ? count : 1];
    out[i] = i < 1 << 16 ? 0 : position + 0.01f * speed;
}

// Turns four planes of an image into pixels of four channels. The twin writes each pixel at once.
template <bool MENDED> __global__ void interleave(float *out, const float *in, int pixels) {
    const int i = thread_index();
    if (MENDED)
        reinterpret_cast<float4 *>(out)[i] = {in[i], in[pixels + i], in[2 * pixels + i], in[3 * pixels + i]};
    else
        out[4 * i + blockIdx.y] = in[blockIdx.y * pixels + i];
}

// A reduction in shared memory with interleaved addresses, against sequential ones.
template <bool MENDED> __global__ void tree_sum(float *out, const float *in) {
    __shared__ float values[2048];
    for (int i = threadIdx.x; i < 2048; i += 64) values[i] = in[blockIdx.x * 2048 + i];
    __syncthreads();
    float sum = 0;
#pragma unroll 4
    for (int j = 0; j < 32; j++) sum += values[MENDED ? 64 * j + threadIdx.x : 32 * threadIdx.x + j];
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0) atomicAdd(&out[blockIdx.x], sum);
}

// The four greatest of each thread's values, by insertion into an array.
template <bool MENDED> __global__ void top_four(float *out, const float *in, int kept) {
    float best[MENDED ? 4 : 64] = {};
    for (int j = 0, at = thread_index(); j < 32; j++, at += gridDim.x * blockDim.x) {
        float x = in[at];
#pragma unroll
        for (int k = 0; k < (MENDED ? 4 : kept); k++) {
            const float greater = fmaxf(best[k], x);
            x = fminf(best[k], x);
            best[k] = greater;
        }
    }
    out[thread_index()] = best[0] + best[3];
}

// Shades four materials, which alternate from thread to thread or from warp to warp.
template <bool MENDED> __global__ void materials(float *out, float light) {
    const int item = MENDED ? blockIdx.x * 128 + threadIdx.x % 32 * 4 + threadIdx.x / 32 : thread_index();
    float x = light + item % 5;
    if (item % 4 == 0)
        for (int j = 0; j < 200; j++) x = 0.5f * x + light;
    else if (item % 4 == 1)
        for (int j = 0; j < 100; j++) x = fminf(0.9f * x + 1, 7 * light);
    else if (item % 4 == 2)
        for (int j = 0; j < 100; j++) x = fmaxf(0.7f * x - 1, light);
    else
        for (int j = 0; j < 100; j++) x = 0.1f * fabsf(x - 3) * light;
    out[item] = x;
}

// Gravity among bodies, with a square root in double precision by oversight.
template <bool MENDED> __global__ void gravity(float *out, const float *in) {
    const float own = in[thread_index()];
    float force = 0;
    for (int j = 0; j < 256; j++) {
        const float distance = in[j] - own, square = distance * distance + 0.1f;
        force += distance * (MENDED ? rsqrtf(square) : (float)(1.0 / sqrt((double)square)));
    }
    out[thread_index()] = force;
}

// Counts the values over a threshold in a counter for each of eight queues.
template <bool MENDED> __global__ void compaction(float *out, const float *in) {
    __shared__ int counts[8];
    const float x = in[thread_index()];
    if (!MENDED && x > 0.5f) atomicAdd(&out[(int)(x * 16) - 8], 1.f);
    if (!MENDED) return;
    if (threadIdx.x < 8) counts[threadIdx.x] = 0;
    __syncthreads();
    if (x > 0.5f) atomicAdd(&counts[(int)(x * 16) - 8], 1);
    __syncthreads();
    if (threadIdx.x < 8) atomicAdd(&out[threadIdx.x], counts[threadIdx.x]);
}

// Attention's scores for one token: a block for each of 32 heads, or the keys of a head split among blocks too.
template <bool MENDED> __global__ void head_scores(float *out, const float *in, int keys) {
    const float4 query = reinterpret_cast<const float4 *>(in)[threadIdx.x % 32];
    for (int key = blockIdx.y * 8 + threadIdx.x / 32; key < keys; key += gridDim.y * 8) {
        const float4 k = reinterpret_cast<const float4 *>(in)[(blockIdx.x * keys + key) * 32 + threadIdx.x % 32];
        const float score = warp_sum(query.x * k.x + query.y * k.y + query.z * k.z + query.w * k.w);
        if (threadIdx.x % 32 == 0) out[blockIdx.x * keys + key] = score;
    }
}

// A filter whose tile is sized for the widest radius that it might ever get.
template <bool MENDED> __global__ void blur(float *out, const float *in, int radius) {
    __shared__ float tile[MENDED ? 256 : 12000];
    for (int i = threadIdx.x; i < 128 + 2 * radius; i += 128) tile[i] = in[blockIdx.x * 128 + i];
    __syncthreads();
    out[thread_index()] = tile[threadIdx.x] + tile[threadIdx.x + radius] + tile[threadIdx.x + 2 * radius];
}

// The similarities of all pairs of vectors, from tiles in shared memory or in a matrix product of the tensor cores.
template <bool MENDED> __global__ void similarities(float *out, const float *in, int count, int length) {
    using namespace nvcuda::wmma;
    if (MENDED) {
        fragment<accumulator, 16, 16, 8, float> sum;
        fragment<matrix_a, 16, 16, 8, precision::tf32, row_major> left;
        fragment<matrix_b, 16, 16, 8, precision::tf32, col_major> right;
        const int row = blockIdx.y * 64 + threadIdx.y * 16, column = blockIdx.x * 16;
        fill_fragment(sum, 0);
        for (int k = 0; k < length; k += 8) {
            load_matrix_sync(left, in + row * length + k, length);
            load_matrix_sync(right, in + column * length + k, length);
            mma_sync(sum, left, right, sum);
        }
        store_matrix_sync(out + row * count + column, sum, count, mem_row_major);
        return;
    }
    __shared__ float rows[32][33], columns[32][33];
    float sum = 0;
    for (int k = 0; k < length; k += 32) {
        rows[threadIdx.y][threadIdx.x] = in[(blockIdx.y * 32 + threadIdx.y) * length + k + threadIdx.x];
        columns[threadIdx.y][threadIdx.x] = in[(blockIdx.x * 32 + threadIdx.y) * length + k + threadIdx.x];
        __syncthreads();
        for (int j = 0; j < 32; j++) sum += rows[threadIdx.y][j] * columns[threadIdx.x][j];
        __syncthreads();
    }
    out[(blockIdx.y * 32 + threadIdx.y) * count + blockIdx.x * 32 + threadIdx.x] = sum;
}

// Running sums of a block's values, which its first thread works out, or each warp for its part.
template <bool MENDED> __global__ void running_sums(float *out, const float *in) {
    __shared__ float values[256];
    float x = values[threadIdx.x] = in[thread_index()];
    __syncthreads();
    for (int i = 1; !MENDED && threadIdx.x == 0 && i < 256; i++) values[i] += values[i - 1];
    for (int step = 1; MENDED && step < 32; step *= 2) {
        const float before = __shfl_up_sync(~0u, x, step);
        x += threadIdx.x % 32 >= step ? before : 0;
    }
    if (MENDED) values[threadIdx.x] = x;
    __syncthreads();
    for (int last = 31; MENDED && last < threadIdx.x / 32 * 32; last += 32) x += values[last];
    out[thread_index()] = MENDED ? x : values[threadIdx.x];
}

// Adds up the harmonics of a phase, each by a sine or by a recurrence.
template <bool MENDED> __global__ void harmonics(float *out, const float *in) {
    const float phase = in[thread_index()] + 0.5f, factor = 2 * __cosf(phase);
    float sum = 0, last = 0, wave = __sinf(phase);
#pragma unroll
    for (int n = 1; n <= 64; n++) {
        sum += MENDED ? wave : __sinf(n * phase);
        const float next = factor * wave - last;
        last = wave, wave = next;
    }
    out[thread_index()] = sum;
}

int main(int argc, char **argv) {
    constexpr int PIXELS = 16 * MEGA;
    return run_pairs(
        {SAME_LAUNCH(particles, "uncoalesced-load", 16 * MEGA / 256, 256, out, in, 16 * MEGA),
         {"interleave", "uncoalesced-store", [] { interleave<false><<<dim3(PIXELS / 256, 4), 256>>>(out, in, PIXELS); },
          [] { interleave<true><<<PIXELS / 256, 256>>>(out, in, PIXELS); }},
         SAME_LAUNCH(tree_sum, "bank-conflict", 32768, 64, out, in),
         SAME_LAUNCH(top_four, "local-memory", MEGA / 256, 256, out, in, 4),
         SAME_LAUNCH(materials, "divergence", 8 * MEGA / 128, 128, out, 0.5f),
         SAME_LAUNCH(gravity, "fp64", MEGA / 256, 256, out, in),
         SAME_LAUNCH(compaction, "atomics", 2 * MEGA / 1024, 1024, out, in),
         {"head_scores", "small-grid", [] { head_scores<false><<<32, 256>>>(out, in, 8192); },
          [] { head_scores<true><<<dim3(32, 128), 256>>>(out, in, 8192); }},
         SAME_LAUNCH(blur, "occupancy", 32 * MEGA / 128, 128, out, in, 4),
         {"similarities", "no-tensor-cores",
          [] { similarities<false><<<dim3(64, 64), dim3(32, 32)>>>(out, in, 2048, 512); },
          [] { similarities<true><<<dim3(128, 32), dim3(32, 4)>>>(out, in, 2048, 512); }},
         SAME_LAUNCH(running_sums, "barrier", 16 * MEGA / 256, 256, out, in),
         SAME_LAUNCH(harmonics, "special-function-peak", 16 * MEGA / 256, 256, out, in)},
        argc, argv);
}
