/* Multiplies matrices with oneDNN, which generates the kernels, for a fifth of a second of CPU time. */
#include <dnnl.h>
#include <time.h>

enum {
    N = 256
};

int main(void) {
    static uint8_t a[N * N];
    static int8_t b[N * N];
    static int32_t c[N * N], offset;
    while (clock() < CLOCKS_PER_SEC / 5)
        if (dnnl_gemm_u8s8s32('N', 'N', 'F', N, N, N, 1, a, N, 0, b, N, 0, 0, c, N, &offset) != dnnl_success)
            return 1;
    return 0;
}
