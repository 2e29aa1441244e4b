/* A very small x86-64 assembler for vectors of floats. It emits AVX2, or SSE for older processors, and remembers which
 * line of the generator asked for each instruction, so that a profiler can show the generator as the source. */
#pragma once

#include <kerntap/jit.h>

#include <stdbool.h>

enum {
    MAX_CODE_BYTES = 2048,
    MAX_LINES = 256
};

enum integer_register {
    RDX = 2,
    RSI = 6,
    RDI = 7
};

struct assembler {
    bool has_avx2;
    uint8_t code[MAX_CODE_BYTES];
    size_t size;
    struct kerntap_jit_line lines[MAX_LINES];
    size_t line_count;
};

/* EMIT(load, as, 0, RDI, 32) calls emit_load and notes the caller's line. */
#define EMIT(operation, as, ...) emit_##operation(at_line(as, __FILE__, __LINE__), ##__VA_ARGS__)
struct assembler *at_line(struct assembler *as, const char *file, unsigned line);

/* The floats in one vector. */
int lane_count(const struct assembler *as);

/* Vector registers are 0 to 14, and offsets count floats. */
void emit_zero(struct assembler *as, int vector);
void emit_load(struct assembler *as, int vector, enum integer_register base, int offset);
void emit_broadcast(struct assembler *as, int vector, enum integer_register base, int offset);
void emit_store(struct assembler *as, int vector, enum integer_register base, int offset);
/* sum += a * b */
void emit_multiply_add(struct assembler *as, int sum, int a, int b);
void emit_advance(struct assembler *as, enum integer_register pointer, int floats);
/* Loops do not nest. The first returns what the second needs. */
size_t emit_repeat(struct assembler *as, int count);
void emit_end_repeat(struct assembler *as, size_t start);
void emit_return(struct assembler *as);
