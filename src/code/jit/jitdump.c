#include "code/jit/jitdump.h"

#include "base/cache_line.h"
#include "base/hash.h"
#include "jit/format.h"

enum {
    /* perf once forgot the ELF header that it puts before the code, so V8 and LLVM add its size to line addresses. */
    LEGACY_LINE_BIAS = 0x40,
    CONVINCING_SIGNS = 1000,
    LINE_NUMBERS_BYTES = 16,
    LOOK_AHEAD_BYTES = 2048,
    /* The specification said 2 for some years, for the same layout. */
    NEWEST_VERSION = 2
};

struct early_move {
    struct jitdump_move move;
    uint64_t index;
    unsigned loads_before;
};

struct parser {
    struct jitdump *dump;
    struct jitdump_load next;  /* holds the unwinding data that awaits its load */
    GHashTable *waiting_lines; /* struct waiting_lines that await their load, by address */
    GArray *moves;             /* struct early_move */
};

struct waiting_lines {
    uint64_t address;
    struct cursor entries;
};

/* g_int64_hash drops the upper half, in which alone some allocators' addresses differ. */
static guint hash_number(const void *number) {
    return hash_bytes(number, sizeof(uint64_t));
}

static bool is_all_zero(const uint8_t *bytes, size_t size) {
    return !size || (!bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0);
}

/* A writer that reserves space ahead leaves zeros when it is killed. But a load starts with four zeros too. */
static bool is_reserved_space(const uint8_t *tail, size_t size) {
    return size > 4 && is_all_zero(tail, size);
}

/* Gives `offset` the entry's absolute address. */
static struct jitdump_line read_line_entry(struct cursor *entries) {
    struct jitdump_line entry;
    entry.offset = cursor_uint(entries, 8);
    entry.line = cursor_uint(entries, 4);
    entry.column = cursor_uint(entries, 4);
    entry.file = cursor_string(entries);
    return entry;
}

static const char *read_lines(struct parser *parser, struct cursor *record) {
    const uint64_t address = cursor_uint(record, 8), count = cursor_uint(record, 8);
    struct cursor start = *record;
    for (uint64_t i = 0; i < count && !record->failed; i++) {
        cursor_bytes(record, LINE_NUMBERS_BYTES); /* most of a dump is lines, and few are ever decoded */
        cursor_string(record);
    }
    if (record->failed)
        return "a line table is larger than its record";
    const struct waiting_lines lines = {address, cursor_slice(&start, record->offset - start.offset)};
    g_hash_table_add(parser->waiting_lines, g_memdup2(&lines, sizeof lines));
    return NULL;
}

static void take_lines(struct parser *parser, struct jitdump_load *load) {
    g_autofree struct waiting_lines *lines = NULL;
    if (g_hash_table_steal_extended(parser->waiting_lines, &load->address, (void **)&lines, NULL))
        load->lines = lines->entries;
}

static const char *read_unwinding(struct parser *parser, struct cursor *record) {
    const uint64_t size = cursor_uint(record, 8), header_size = cursor_uint(record, 8);
    cursor_uint(record, 8); /* how much of it is mapped */
    const uint8_t *data = cursor_bytes(record, size);
    if (record->failed || header_size > size)
        return "unwinding data is larger than its record";
    parser->next =
        (struct jitdump_load){.unwinding = data, .unwinding_size = size, .unwinding_header_size = header_size};
    return NULL;
}

static const char *read_load(struct parser *parser, struct cursor *record, uint64_t time) {
    struct jitdump_load load = parser->next;
    load.time = time;
    load.pid = cursor_uint(record, 4);
    load.tid = cursor_uint(record, 4);
    cursor_uint(record, 8); /* a second address, which perf ignores too */
    load.address = cursor_uint(record, 8);
    load.size = cursor_uint(record, 8);
    load.index = cursor_uint(record, 8);
    load.name = cursor_string(record);
    load.code = cursor_bytes(record, load.size);
    if (record->failed)
        return "a function is larger than its record";
    if (load.size > UINT64_MAX - load.address)
        return "a function ends past the last address";
    /* Some writers pad between the name and the code, since perf takes the code from the record's end. */
    const size_t padding = cursor_remaining(record);
    if (load.size && is_all_zero(load.code, padding))
        load.code += padding;
    take_lines(parser, &load);
    g_array_append_val(parser->dump->loads, load);
    parser->next = (struct jitdump_load){0};
    return NULL;
}

static const char *read_move(struct parser *parser, struct cursor *record, uint64_t time) {
    struct early_move early = {.move.time = time, .loads_before = parser->dump->loads->len};
    cursor_bytes(record, 16); /* pid, tid and a second address */
    early.move.old_address = cursor_uint(record, 8);
    early.move.new_address = cursor_uint(record, 8);
    cursor_uint(record, 8); /* the size, which a move cannot change */
    early.index = cursor_uint(record, 8);
    if (record->failed)
        return "a move is larger than its record";
    g_array_append_val(parser->moves, early);
    return NULL;
}

static const char *check_count(struct parser *parser, unsigned count) {
    parser->dump->is_too_long = count == JIT_MAX_FUNCTIONS;
    return parser->dump->is_too_long ? JIT_TOO_LONG : NULL;
}

/* Returns the damage, or NULL. */
static const char *read_record(struct parser *parser, struct cursor *file) {
    const uint32_t kind = cursor_uint(file, 4), size = cursor_uint(file, 4);
    const uint64_t time = cursor_uint(file, 8);
    if (!file->failed && size < JITDUMP_PREFIX_SIZE)
        return "a record is smaller than its own header";
    struct cursor record = cursor_slice(file, size - JITDUMP_PREFIX_SIZE);
    if (record.failed)
        return "the file ends inside a record";
    switch (kind) {
    case JITDUMP_LOAD:
        return check_count(parser, parser->dump->loads->len) ?: read_load(parser, &record, time);
    case JITDUMP_MOVE:
        return check_count(parser, parser->moves->len) ?: read_move(parser, &record, time);
    case JITDUMP_LINES:
        return check_count(parser, g_hash_table_size(parser->waiting_lines)) ?: read_lines(parser, &record);
    case JITDUMP_UNWINDING:
        return read_unwinding(parser, &record);
    case JITDUMP_CLOSE:
        parser->dump->is_closed = true;
        parser->dump->close_time = time;
        return NULL;
    default:
        return NULL;
    }
}

/* A move belongs to the last load with its index before it in the file, or else to the first one after it. */
static void resolve_moves(struct parser *parser) {
    struct jitdump *dump = parser->dump;
    struct jitdump_load *loads = (struct jitdump_load *)(void *)dump->loads->data;
    g_autoptr(GHashTable) by_index = g_hash_table_new(hash_number, g_int64_equal);
    for (unsigned i = dump->loads->len; parser->moves->len && i--;)
        g_hash_table_insert(by_index, &loads[i].index, &loads[i]);
    unsigned seen = 0;
    ARRAY_FOREACH(parser->moves, struct early_move, early) {
        for (; seen < early->loads_before; seen++)
            g_hash_table_insert(by_index, &loads[seen].index, &loads[seen]);
        const struct jitdump_load *load = g_hash_table_lookup(by_index, &early->index);
        if (load && load->size <= UINT64_MAX - early->move.new_address) {
            early->move.load = load - loads;
            g_array_append_val(dump->moves, early->move);
        } else {
            dump->orphan_moves++;
        }
    }
}

/* Line tables that came after their function. */
static void resolve_late_lines(struct parser *parser) {
    GArray *loads = parser->dump->loads;
    for (unsigned i = loads->len; g_hash_table_size(parser->waiting_lines) && i--;)
        if (!g_array_index(loads, struct jitdump_load, i).lines.size)
            take_lines(parser, &g_array_index(loads, struct jitdump_load, i));
}

/* Nothing in a dump states the bias. It shows as no entry in any function's first 0x40 bytes, together with an entry
 * at exactly 0x40 or past a function's end. */
static unsigned find_line_bias(const struct jitdump *dump) {
    unsigned sign_count = 0;
    ARRAY_FOREACH(dump->loads, const struct jitdump_load, load) {
        if (sign_count >= CONVINCING_SIGNS)
            break;
        for (struct cursor entries = load->lines; cursor_remaining(&entries);) {
            const uint64_t address = read_line_entry(&entries).offset, offset = address - load->address;
            if (address < load->address)
                continue;
            if (offset < LEGACY_LINE_BIAS)
                return 0;
            sign_count += offset == LEGACY_LINE_BIAS || offset > load->size;
        }
    }
    return sign_count ? LEGACY_LINE_BIAS : 0;
}

static void read_records(struct jitdump *dump, struct cursor *file) {
    g_autoptr(GHashTable) waiting_lines = g_hash_table_new_full(hash_number, g_int64_equal, g_free, NULL);
    g_autoptr(GArray) moves = g_array_new(false, false, sizeof(struct early_move));
    struct parser parser = {.dump = dump, .waiting_lines = waiting_lines, .moves = moves};
    size_t fetched = 0;
    while (cursor_remaining(file)) {
        const size_t offset = file->offset;
        /* Each record's size leads to the next, so the processor cannot look ahead by itself. */
        for (; fetched < MIN(file->size, offset + LOOK_AHEAD_BYTES); fetched += CACHE_LINE_BYTES)
            __builtin_prefetch(file->data + fetched);
        const char *damage = read_record(&parser, file);
        if (damage && !is_reserved_space(file->data + offset, file->size - offset)) {
            dump->damage = damage;
            dump->damage_offset = offset;
        }
        if (damage)
            break;
    }
    resolve_moves(&parser);
    resolve_late_lines(&parser);
    dump->line_bias = find_line_bias(dump);
}

static bool read_header(struct jitdump *dump, struct cursor *file, GError **error) {
    if (!jitdump_has_magic(file->data, file->size))
        return FAIL(error, "it is not a jitdump");
    dump->is_big_endian = file->big_endian = cursor_uint(file, 4) != JITDUMP_MAGIC;
    const uint32_t version = cursor_uint(file, 4), size = cursor_uint(file, 4);
    dump->machine = cursor_uint(file, 4);
    cursor_uint(file, 4); /* padding */
    dump->pid = cursor_uint(file, 4);
    cursor_uint(file, 8); /* a time, which Python takes from another clock than its records' */
    dump->uses_tsc = cursor_uint(file, 8) & JITDUMP_FLAG_TSC;
    if (file->failed)
        return FAIL(error, "the jitdump ends at offset %zu, inside its header", file->size);
    if (version > NEWEST_VERSION)
        return FAIL(error, "it is a jitdump of version %u, and kerntap reads versions up to %d", version,
                    NEWEST_VERSION);
    if (size < JITDUMP_HEADER_SIZE || !cursor_bytes(file, size - JITDUMP_HEADER_SIZE))
        return FAIL(error, "the jitdump's header is damaged: at offset 8 it gives its size as %u bytes", size);
    return true;
}

bool jitdump_has_magic(const void *data, size_t size) {
    struct cursor file = cursor_over(data, size);
    const uint32_t magic = cursor_uint(&file, 4);
    return magic == JITDUMP_MAGIC || magic == __builtin_bswap32(JITDUMP_MAGIC);
}

struct jitdump *jitdump_parse(const void *data, size_t size, GError **error) {
    OWNED(jitdump) dump = g_new0(struct jitdump, 1);
    dump->loads = g_array_new(false, false, sizeof(struct jitdump_load));
    dump->moves = g_array_new(false, false, sizeof(struct jitdump_move));
    struct cursor file = cursor_over(data, size);
    if (!read_header(dump, &file, error))
        return NULL;
    read_records(dump, &file);
    return g_steal_pointer(&dump);
}

void jitdump_free(struct jitdump *dump) {
    g_array_unref(dump->loads);
    g_array_unref(dump->moves);
    g_free(dump);
}

static int compare_offsets(const void *a, const void *b) {
    return COMPARE(((const struct jitdump_line *)a)->offset, ((const struct jitdump_line *)b)->offset);
}

GArray *jitdump_lines(const struct jitdump *dump, const struct jitdump_load *load) {
    GArray *lines = g_array_new(false, false, sizeof(struct jitdump_line));
    const uint64_t start = load->address + dump->line_bias;
    const char *previous_file = "";
    for (struct cursor entries = load->lines; cursor_remaining(&entries);) {
        struct jitdump_line entry = read_line_entry(&entries);
        if (strcmp(entry.file, "\xff") == 0) /* the format's ditto mark */
            entry.file = previous_file;
        previous_file = entry.file;
        /* Erlang's first entry lies before the function, and is still in force at its start. */
        entry.offset = MAX(entry.offset, start) - start;
        if (entry.offset < load->size)
            g_array_append_val(lines, entry);
    }
    g_array_sort(lines, compare_offsets);
    return lines;
}

/* node 20 copies the file's name from memory that it has freed. */
static bool looks_like_a_script(const char *file) {
    for (const char *c = file; *c; c++)
        if (g_ascii_iscntrl(*c))
            return false;
    return g_utf8_validate(file, -1, NULL) && (g_str_has_prefix(file, "node:") || strlen(file) > sizeof(void *));
}

char *jitdump_line_file(const struct jitdump_load *load, const struct jitdump_line *line) {
    if (!g_str_has_prefix(load->name, "JS:") || looks_like_a_script(line->file))
        return g_strdup(line->file);
    /* "JS:*NAME SCRIPT:LINE:COLUMN", where NAME may hold spaces too. */
    const char *start = strstr(load->name, " /") ?: strrchr(load->name, ' '), *end = start ? strrchr(start, ':') : NULL;
    end = end ? memrchr(start, ':', end - start) : NULL;
    return end ? g_strndup(start + 1, end - start - 1) : g_strdup(line->file);
}
