#include "jit/records.h"

#include <link.h>
#include <string.h>

/* The linker's name for the ELF header of the file that this code is in. */
extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

static uint8_t *put_32(uint8_t *to, uint32_t value) {
    return mempcpy(to, &value, sizeof value);
}

static uint8_t *put_64(uint8_t *to, uint64_t value) {
    return mempcpy(to, &value, sizeof value);
}

static uint8_t *put_text(uint8_t *to, const char *text) {
    return (uint8_t *)stpcpy((char *)to, text) + 1;
}

static uint8_t *put_prefix(uint8_t *to, enum jitdump_kind kind, size_t size, uint64_t time) {
    return put_64(put_32(put_32(to, kind), size), time);
}

uint8_t *kerntap_record_header(uint8_t *to, uint32_t pid, uint64_t time, bool uses_tsc) {
    to = put_32(to, JITDUMP_MAGIC);
    to = put_32(to, JITDUMP_VERSION);
    to = put_32(to, JITDUMP_HEADER_SIZE);
    to = put_32(to, __ehdr_start.e_machine);
    to = put_32(to, 0);
    to = put_32(to, pid);
    to = put_64(to, time);
    return put_64(to, uses_tsc ? JITDUMP_FLAG_TSC : 0);
}

void kerntap_record_filler(uint8_t *to, size_t size, uint64_t time) {
    put_64(put_64(put_prefix(to, JITDUMP_LINES, size, time), 0), 0);
}

void kerntap_record_close(uint8_t *to, uint64_t time) {
    put_prefix(to, JITDUMP_CLOSE, JITDUMP_PREFIX_SIZE, time);
}

/* The table that is written covers the whole function. It starts at offset 0, which tells readers that its addresses
 * have no bias, and ends with an entry at the function's end, without which perf drops the last line. */
static size_t line_count(const struct kerntap_jit_function *function) {
    return function->line_count ? (function->lines[0].offset > 0) + function->line_count + 1 : 0;
}

static struct kerntap_jit_line line_at(const struct kerntap_jit_function *function, size_t position) {
    const size_t lead = function->lines[0].offset > 0;
    if (position < lead)
        return (struct kerntap_jit_line){.file = function->lines[0].file};
    if (position - lead < function->line_count)
        return function->lines[position - lead];
    struct kerntap_jit_line last = function->lines[function->line_count - 1];
    last.offset = function->size;
    return last;
}

static uint64_t lines_size(const struct kerntap_jit_function *function) {
    uint64_t size = function->line_count ? JITDUMP_PREFIX_SIZE + 16 : 0;
    for (size_t i = 0; i < line_count(function) && size <= RECORD_MAX_BYTES; i++)
        size += 16 + strlen(line_at(function, i).file) + 1;
    return size;
}

static uint64_t unwinding_size(const struct kerntap_jit_function *function) {
    return function->unwinding_size ? JITDUMP_PREFIX_SIZE + 24 + function->unwinding_size : 0;
}

/* Never padded: perf takes the code from the record's end. */
static uint64_t code_size(const struct kerntap_jit_function *function) {
    return JITDUMP_PREFIX_SIZE + 40 + strlen(function->name) + 1 + function->size;
}

size_t kerntap_record_load_size(const struct kerntap_jit_function *function) {
    if (function->size > RECORD_MAX_BYTES || function->unwinding_size > RECORD_MAX_BYTES)
        return 0;
    const uint64_t size = lines_size(function) + unwinding_size(function) + code_size(function);
    return size > RECORD_MAX_BYTES ? 0 : size;
}

static uint8_t *put_lines(uint8_t *to, const struct kerntap_jit_function *function, uint64_t time) {
    to = put_prefix(to, JITDUMP_LINES, lines_size(function), time);
    to = put_64(to, (uintptr_t)function->address);
    to = put_64(to, line_count(function));
    for (size_t i = 0; i < line_count(function); i++) {
        const struct kerntap_jit_line line = line_at(function, i);
        to = put_64(to, (uintptr_t)function->address + line.offset);
        to = put_text(put_32(put_32(to, line.line), line.column), line.file);
    }
    return to;
}

static uint8_t *put_unwinding(uint8_t *to, const struct kerntap_jit_function *function, uint64_t time) {
    to = put_prefix(to, JITDUMP_UNWINDING, unwinding_size(function), time);
    to = put_64(to, function->unwinding_size);
    to = put_64(to, function->unwinding_header_size);
    to = put_64(to, function->unwinding_size); /* the mapped size: perf unwinds only with data that counts as mapped */
    return mempcpy(to, function->unwinding, function->unwinding_size);
}

void kerntap_record_load(uint8_t *to, const void *announcement) {
    const struct announcement *load = announcement;
    const struct kerntap_jit_function *function = load->function;
    if (function->line_count)
        to = put_lines(to, function, load->time);
    if (function->unwinding_size)
        to = put_unwinding(to, function, load->time);
    to = put_prefix(to, JITDUMP_LOAD, code_size(function), load->time);
    to = put_32(put_32(to, load->pid), load->tid);
    to = put_64(put_64(to, (uintptr_t)function->address), (uintptr_t)function->address);
    to = put_64(put_64(to, function->size), load->index);
    memcpy(put_text(to, function->name), function->bytes ?: function->address, function->size);
}

void kerntap_record_move(uint8_t *to, const void *announcement) {
    const struct announcement *move = announcement;
    const uintptr_t new_address = (uintptr_t)move->function->address;
    to = put_prefix(to, JITDUMP_MOVE, RECORD_MOVE_BYTES, move->time);
    to = put_32(put_32(to, move->pid), move->tid);
    to = put_64(put_64(put_64(to, new_address), (uintptr_t)move->old_address), new_address);
    put_64(put_64(to, move->function->size), move->index);
}
