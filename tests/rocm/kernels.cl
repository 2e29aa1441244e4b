// The fake driver runs none of this: what counts is each kernel's name and what it needs.
#define LANE __builtin_amdgcn_workitem_id_x()

kernel void saxpy(global float *y, global const float *x, float a) {
    y[LANE] += a * x[LANE];
}

kernel void tiled(global float *y) {
    local float tile[6144];
    tile[LANE] = y[LANE];
    __builtin_amdgcn_s_barrier();
    y[LANE] = tile[LANE ^ 1];
}

kernel void hungry(global float *y) {
    __asm__ volatile("" ::: "v99");
    y[LANE] = 1;
}

kernel void _Z6reduceIfEvPT_(global float *y) {
    y[0] += y[LANE];
}

kernel void __amd_rocclr_fillBuffer(global float *y) {
    y[LANE] = 0;
}
