#include "cpu/frame_rules.h"

#include "base/macros.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

enum {
    REGISTER_FP = 6,
    REGISTER_SP = 7,
    MAX_CALL_BYTES = 7
};

struct frame_rules {
    int fd;
    Elf *elf;
    Dwarf_CFI *cfi;
    bool has_tried_debug_frame;
    Dwarf *dwarf;
    GHashTable *rules, *calls; /* by offset */
};

struct frame_rules *frame_rules_new(int fd) {
    elf_version(EV_CURRENT);
    /* Read, not mapped: a file that is cut while the program runs must not raise SIGBUS here. */
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    const struct frame_rules rules = {.fd = fd,
                                      .elf = elf,
                                      .cfi = elf ? dwarf_getcfi_elf(elf) : NULL,
                                      .rules = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                                      .calls = g_hash_table_new(NULL, NULL)};
    return g_memdup2(&rules, sizeof rules);
}

void frame_rules_free(struct frame_rules *rules) {
    dwarf_cfi_end(rules->cfi);
    dwarf_end(rules->dwarf);
    elf_end(rules->elf);
    g_hash_table_unref(rules->rules);
    g_hash_table_unref(rules->calls);
    g_free(rules);
}

static struct rule_place place_of(const Dwarf_Op *operation) {
    const bool is_extended = operation->atom == DW_OP_bregx;
    const uint64_t number = is_extended ? operation->number : (uint64_t)operation->atom - DW_OP_breg0;
    return (struct rule_place){number == REGISTER_SP   ? BASE_SP
                               : number == REGISTER_FP ? BASE_FP
                                                       : BASE_UNKNOWN,
                               (int64_t)(is_extended ? operation->number2 : operation->number)};
}

static struct rule_place saved_place(Dwarf_Frame *frame, int number) {
    Dwarf_Op space[3], *operations;
    size_t count;
    if (dwarf_frame_register(frame, number, space, &operations, &count) != 0)
        return (struct rule_place){0};
    if (!count)
        return (struct rule_place){.base = operations ? BASE_UNDEFINED : BASE_UNCHANGED};
    if (count > 2 || operations[0].atom != DW_OP_call_frame_cfa)
        return (struct rule_place){0};
    if (count == 1 || operations[1].atom == DW_OP_plus_uconst)
        return (struct rule_place){BASE_CFA, count == 1 ? 0 : (int64_t)operations[1].number};
    return place_of(&operations[1]);
}

/* .debug_frame is for code built without .eh_frame. Opening it reads all of the file's DWARF, so only few files pay. */
static Dwarf_CFI *debug_frame(struct frame_rules *rules) {
    size_t names = 0;
    GElf_Shdr header;
    for (size_t i = 0; !rules->has_tried_debug_frame && elf_getshdrstrndx(rules->elf, &names) == 0 &&
                       gelf_getshdr(elf_getscn(rules->elf, i), &header);
         i++)
        if (!rules->dwarf && g_strcmp0(elf_strptr(rules->elf, names, header.sh_name), ".debug_frame") == 0)
            rules->dwarf = dwarf_begin_elf(rules->elf, DWARF_C_READ, NULL);
    rules->has_tried_debug_frame = true;
    return dwarf_getcfi(rules->dwarf);
}

static Dwarf_Frame *find_frame(struct frame_rules *rules, uint64_t file_offset) {
    Dwarf_Frame *frame = NULL;
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(rules->elf, i, &segment); i++) {
        if (segment.p_type != PT_LOAD || file_offset - segment.p_offset >= segment.p_filesz)
            continue;
        const uint64_t address = segment.p_vaddr + (file_offset - segment.p_offset);
        if (dwarf_cfi_addrframe(rules->cfi, address, &frame) == 0 ||
            dwarf_cfi_addrframe(debug_frame(rules), address, &frame) == 0)
            return frame;
    }
    return NULL;
}

static struct frame_rule read_rule(struct frame_rules *rules, uint64_t file_offset) {
    AUTO_FREE Dwarf_Frame *frame = find_frame(rules, file_offset);
    struct frame_rule rule = {0};
    Dwarf_Op *operations;
    size_t count;
    if (!frame || dwarf_frame_cfa(frame, &operations, &count) != 0)
        return rule;
    rule.is_cfa_stored = count == 2 && operations[1].atom == DW_OP_deref;
    rule.return_address = saved_place(frame, dwarf_frame_info(frame, NULL, NULL, &rule.is_signal));
    rule.fp = saved_place(frame, REGISTER_FP);
    if (count == 1 || rule.is_cfa_stored)
        rule.cfa = place_of(operations);
    return rule;
}

const struct frame_rule *frame_rules_at(struct frame_rules *rules, uint64_t file_offset) {
    struct frame_rule *known = g_hash_table_lookup(rules->rules, GSIZE_TO_POINTER(file_offset));
    if (!known) {
        const struct frame_rule rule = read_rule(rules, file_offset);
        g_hash_table_insert(rules->rules, GSIZE_TO_POINTER(file_offset), known = g_memdup2(&rule, sizeof rule));
    }
    return known;
}

/* The length of `FF /2` with this ModRM byte and the one after it, or 0 when it is no call. */
static unsigned indirect_call_bytes(uint8_t modrm, uint8_t next) {
    const unsigned mode = modrm >> 6, base = modrm & 7;
    if ((modrm >> 3 & 7) != 2)
        return 0;
    if (mode == 3)
        return 2;
    const bool has_index = base == 4, has_no_base = mode == 0 && (has_index ? next & 7 : base) == 5;
    return 2 + has_index + (mode == 2 || has_no_base ? 4 : mode);
}

static enum call_kind read_call(int fd, uint64_t file_offset) {
    uint8_t bytes[MAX_CALL_BYTES + 1] = {0};
    const uint8_t *end = bytes + MAX_CALL_BYTES;
    if (pread(fd, bytes, MAX_CALL_BYTES, (off_t)(file_offset - MAX_CALL_BYTES)) != MAX_CALL_BYTES)
        return CALL_NONE;
    for (const uint8_t *start = bytes; start + 2 <= end; start++)
        if (start[0] == 0xff && start + indirect_call_bytes(start[1], start[2]) == end)
            return CALL_INDIRECT;
    return end[-5] == 0xe8 ? CALL_DIRECT : CALL_NONE;
}

enum call_kind frame_rules_call_before(struct frame_rules *rules, uint64_t file_offset) {
    void *kind;
    if (!g_hash_table_lookup_extended(rules->calls, GSIZE_TO_POINTER(file_offset), NULL, &kind))
        g_hash_table_insert(rules->calls, GSIZE_TO_POINTER(file_offset),
                            kind = GSIZE_TO_POINTER(read_call(rules->fd, file_offset)));
    return GPOINTER_TO_SIZE(kind);
}
