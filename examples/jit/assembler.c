#include "assembler.h"

#include <stdlib.h>

enum {
    SCRATCH_VECTOR = 15
};

/* An opcode with its escape bytes and mandatory prefix, numbered as in a VEX prefix. */
struct opcode {
    enum {
        MAP_0F = 1,
        MAP_0F38 = 2
    } map;
    enum {
        PREFIX_NONE,
        PREFIX_66,
        PREFIX_F3
    } prefix;
    uint8_t byte;
};

static const struct opcode MOVUPS = {MAP_0F, PREFIX_NONE, 0x10}, MOVUPS_STORE = {MAP_0F, PREFIX_NONE, 0x11},
                           MOVSS = {MAP_0F, PREFIX_F3, 0x10}, XORPS = {MAP_0F, PREFIX_NONE, 0x57},
                           ADDPS = {MAP_0F, PREFIX_NONE, 0x58}, MULPS = {MAP_0F, PREFIX_NONE, 0x59},
                           SHUFPS = {MAP_0F, PREFIX_NONE, 0xc6}, VBROADCASTSS = {MAP_0F38, PREFIX_66, 0x18},
                           VFMADD231PS = {MAP_0F38, PREFIX_66, 0xb8};

/* A little-endian number. */
static void put(struct assembler *as, uint32_t value, size_t size) {
    if (as->size + size > MAX_CODE_BYTES)
        abort();
    for (size_t i = 0; i < size; i++)
        as->code[as->size++] = value >> 8 * i;
}

struct assembler *at_line(struct assembler *as, const char *file, unsigned line) {
    if (as->line_count == MAX_LINES)
        abort();
    as->lines[as->line_count++] = (struct kerntap_jit_line){.offset = as->size, .file = file, .line = line};
    return as;
}

int lane_count(const struct assembler *as) {
    return as->has_avx2 ? 8 : 4;
}

/* Everything up to and including the ModRM byte. Only AVX has the `middle` operand. */
static void put_instruction(struct assembler *as, struct opcode opcode, int mode, int first, int middle, int last) {
    if (as->has_avx2) {
        put(as, 0xc4, 1);
        put(as, (first < 8) << 7 | 1 << 6 | (last < 8) << 5 | opcode.map, 1);
        put(as, (15 - middle) << 3 | 1 << 2 | opcode.prefix, 1);
    } else {
        if (opcode.prefix == PREFIX_F3)
            put(as, 0xf3, 1);
        if (first >= 8 || last >= 8)
            put(as, 0x40 | (first >= 8) << 2 | (last >= 8), 1);
        put(as, 0x0f, 1);
    }
    put(as, opcode.byte, 1);
    put(as, mode << 6 | (first & 7) << 3 | (last & 7), 1);
}

static void on_registers(struct assembler *as, struct opcode opcode, int first, int middle, int last) {
    put_instruction(as, opcode, 3, first, middle, last);
}

static void on_memory(struct assembler *as, struct opcode opcode, int vector, enum integer_register base, int offset) {
    put_instruction(as, opcode, 2, vector, 0, base);
    put(as, offset * sizeof(float), 4);
}

void emit_zero(struct assembler *as, int vector) {
    on_registers(as, XORPS, vector, vector, vector);
}

void emit_load(struct assembler *as, int vector, enum integer_register base, int offset) {
    on_memory(as, MOVUPS, vector, base, offset);
}

void emit_broadcast(struct assembler *as, int vector, enum integer_register base, int offset) {
    on_memory(as, as->has_avx2 ? VBROADCASTSS : MOVSS, vector, base, offset);
    if (!as->has_avx2) {
        on_registers(as, SHUFPS, vector, 0, vector);
        put(as, 0, 1);
    }
}

void emit_store(struct assembler *as, int vector, enum integer_register base, int offset) {
    on_memory(as, MOVUPS_STORE, vector, base, offset);
}

void emit_multiply_add(struct assembler *as, int sum, int a, int b) {
    if (as->has_avx2) {
        on_registers(as, VFMADD231PS, sum, a, b);
    } else {
        on_registers(as, MOVUPS, SCRATCH_VECTOR, 0, a);
        on_registers(as, MULPS, SCRATCH_VECTOR, 0, b);
        on_registers(as, ADDPS, sum, 0, SCRATCH_VECTOR);
    }
}

void emit_advance(struct assembler *as, enum integer_register pointer, int floats) {
    put(as, 0xc08148 | pointer << 16, 3); /* add pointer, imm32 */
    put(as, floats * sizeof(float), 4);
}

size_t emit_repeat(struct assembler *as, int count) {
    put(as, 0xb9, 1); /* mov ecx, imm32 */
    put(as, count, 4);
    return as->size;
}

void emit_end_repeat(struct assembler *as, size_t start) {
    put(as, 0xc9ff, 2); /* dec ecx */
    put(as, 0x850f, 2); /* jnz rel32 */
    put(as, start - (as->size + 4), 4);
}

void emit_return(struct assembler *as) {
    if (as->has_avx2)
        put(as, 0x77f8c5, 3); /* vzeroupper */
    put(as, 0xc3, 1);
}
