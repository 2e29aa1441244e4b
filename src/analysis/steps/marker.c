#include "analysis/steps/marker.h"

#include "analysis/model/sorted.h"

enum {
    FEWEST_RANGES = 3,
    SMALL_LAUNCHES = 32
};

/* The ranges of one name in an excerpt. */
struct range_name {
    char *name;
    bool has_domain;
    uint64_t end_ns;                    /* of the last one */
    uint32_t count;                     /* of those that launched something */
    uint32_t full_count;                /* of those that have most of the launches up to the next */
    uint32_t first, last_from, last_to; /* launches, counted in the order of their calls */
    uint64_t launches;
};

/* One file's ranges. */
struct range_names {
    GHashTable *by_name; /* to struct range_name, which it owns */
    GHashTable *by_path;
};

static char *without_numbers(const char *name) {
    GString *text = g_string_new(NULL);
    for (const char *at = name; *at; at++)
        if (!g_ascii_isdigit(*at) || at == name || !g_ascii_isdigit(at[-1]))
            g_string_append_c(text, g_ascii_isdigit(*at) ? 'N' : *at);
    return g_string_free(text, false);
}

static struct range_names range_names_read(struct part *part) {
    struct range_names names = {g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                                g_hash_table_new(NULL, NULL)};
    if (!part_row_count(part, &range_table))
        return names;
    g_autoptr(GHashTable) by_frame = g_hash_table_new(NULL, NULL);
    PART_FOREACH(part, frame, row) {
        if (row->kind != FRAME_RANGE)
            continue;
        g_autofree char *text = without_numbers(row->name);
        struct range_name *name = g_hash_table_lookup(names.by_name, text);
        if (!name) {
            name = g_new(struct range_name, 1);
            *name = (struct range_name){g_steal_pointer(&text), .has_domain = row->file[0]};
            g_hash_table_insert(names.by_name, name->name, name);
        }
        g_hash_table_insert(by_frame, GSIZE_TO_POINTER(row->id), name);
    }
    PART_FOREACH(part, path, row) {
        void *name = g_hash_table_lookup(by_frame, GSIZE_TO_POINTER(row->frame));
        if (name)
            g_hash_table_insert(names.by_path, GSIZE_TO_POINTER(row->id), name);
    }
    return names;
}

static void range_names_free(struct range_names *names) {
    g_hash_table_unref(names->by_name);
    g_hash_table_unref(names->by_path);
}

static struct marker *marker_new(const char *name, bool is_range) {
    struct marker *marker = g_new(struct marker, 1);
    *marker = (struct marker){g_strdup(name), is_range,
                              is_range ? g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)
                                       : g_hash_table_new(NULL, NULL)};
    return marker;
}

void marker_free(struct marker *marker) {
    g_free(marker->name);
    g_hash_table_unref(marker->members);
    g_free(marker);
}

static bool holds(const char *text, const char *wanted) {
    return strcasestr(text, wanted);
}

/* A range "step N" and a kernel "relax(float*)" also go by "step" and "relax". */
static bool is_called(const char *text, const char *wanted) {
    const size_t length = strlen(wanted);
    if (g_str_has_prefix(text, "void ") && is_called(text + strlen("void "), wanted))
        return true;
    if (g_ascii_strncasecmp(text, wanted, length) != 0)
        return false;
    const char *rest = text + length;
    return !*rest || *rest == '(' || *rest == '<' || strcmp(rest + strspn(rest, " _-:#="), "N") == 0;
}

static struct marker *find_ranges(const struct catalog *catalog, const char *name,
                                  bool (*matches)(const char *, const char *)) {
    OWNED(marker) marker = marker_new(name, true);
    g_autofree char *wanted = without_numbers(name);
    POINTERS_FOREACH(catalog->recording->parts, struct part, part) {
        CLEANUP(range_names_free) struct range_names names = range_names_read(part);
        GHashTableIter iterator;
        g_hash_table_iter_init(&iterator, names.by_name);
        for (void *text; g_hash_table_iter_next(&iterator, &text, NULL);)
            if (matches(text, wanted))
                g_hash_table_add(marker->members, g_strdup(text));
    }
    return g_hash_table_size(marker->members) ? g_steal_pointer(&marker) : NULL;
}

static struct marker *find_kernels(const struct catalog *catalog, const char *name,
                                   bool (*matches)(const char *, const char *)) {
    OWNED(marker) marker = marker_new(name, false);
    POINTERS_FOREACH(catalog->kernels, struct kernel, kernel)
        if (matches(kernel->name, name) || is_called(kernel->mangled_name, name) || is_called(kernel->id, name))
            g_hash_table_add(marker->members, kernel);
    return g_hash_table_size(marker->members) ? g_steal_pointer(&marker) : NULL;
}

struct marker *marker_named(const struct catalog *catalog, const char *name, GError **error) {
    struct marker *marker = NULL;
    if (*name)
        marker = find_ranges(catalog, name, is_called)
                     ?: find_kernels(catalog, name, is_called)
                     ?: find_ranges(catalog, name, holds) ?: find_kernels(catalog, name, holds);
    if (!marker)
        (void)FAIL(error,
                   "no range or kernel has '%s' in its name, so it cannot mark the steps. `kerntap report --by range` "
                   "lists the ranges, and `kerntap report` the kernels",
                   name);
    return marker;
}

static void count_ranges(const struct range_names *names, const struct excerpt *excerpt) {
    g_autoptr(GArray) calls = numbers_new();
    for (uint32_t i = 0; i < excerpt->count; i++)
        numbers_add(calls, excerpt->launches[i].call_ns);
    g_array_sort(calls, compare_uint64s);
    const struct time_range span = {excerpt->has_start ? 0 : g_array_index(calls, uint64_t, 0),
                                    g_array_index(calls, uint64_t, calls->len - 1) + 1};
    OWNED(merge) ranges = merge_open(&excerpt->track->part, 1, &range_table, span);
    for (const struct range_row *row; (row = merge_next(ranges, NULL));) {
        struct range_name *name = g_hash_table_lookup(names->by_path, GSIZE_TO_POINTER(row->path));
        if (!name || row->start_ns < name->end_ns)
            continue;
        name->end_ns = row->start_ns + row->duration_ns;
        const uint32_t from = sorted_count_before(calls, 0, row->start_ns),
                       to = sorted_count_before(calls, 0, name->end_ns);
        if (from >= to)
            continue;
        name->full_count += name->count && name->last_to - name->last_from >= 0.8 * (from - name->last_from);
        name->first = name->count++ ? name->first : from;
        name->launches += to - from;
        name->last_from = from;
        name->last_to = to;
    }
}

/* How good the case is that a range is the step; 0 for none. A program's word counts for more than detection, but
 * programs also put ranges around layers, micro-batches and epochs, and libraries around their own calls. */
static int case_for(const struct range_name *name, const struct excerpt *excerpt, const struct pattern *pattern) {
    if (name->count < FEWEST_RANGES || 2 * name->full_count < name->count - 1 || name->launches < excerpt->count / 10)
        return 0;
    const double length = (double)name->launches / name->count;
    const bool says_step = (holds(name->name, "step") || holds(name->name, "iter")) && !holds(name->name, "optim") &&
                           !holds(name->name, "micro") && !holds(name->name, "eval") && !holds(name->name, "valid");
    const bool agrees = pattern && length > 0.75 * pattern->length && length < 1.35 * pattern->length &&
                        name->launches >= 0.6 * (double)pattern->covered_launches;
    if (says_step)
        return 3 + agrees;
    if (name->has_domain || holds(name->name, "epoch") || holds(name->name, "layer") || holds(name->name, "aten::"))
        return 0;
    if (agrees)
        return 2;
    const bool is_most = 2 * name->launches >= excerpt->count;
    return is_most && (!pattern || (pattern->length < SMALL_LAUNCHES && length > pattern->length));
}

struct marker *marker_find(const struct excerpt *excerpt, const struct pattern *pattern) {
    CLEANUP(range_names_free) struct range_names names = range_names_read(excerpt->track->part);
    if (!g_hash_table_size(names.by_path) || !excerpt->count)
        return NULL;
    count_ranges(&names, excerpt);
    const struct range_name *best = NULL;
    int best_case = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, names.by_name);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        const struct range_name *name = value;
        const int own_case = case_for(name, excerpt, pattern);
        if (own_case && (!best || (COMPARE(own_case, best_case)
                                       ?: COMPARE(name->launches, best->launches)
                                       ?: COMPARE(best->count, name->count) ?: strcmp(best->name, name->name)) > 0)) {
            best = name;
            best_case = own_case;
        }
    }
    if (!best)
        return NULL;
    struct marker *marker = marker_new(best->name, true);
    g_hash_table_add(marker->members, g_strdup(best->name));
    return marker;
}

struct marker_reader {
    const struct marker *marker;
    const struct catalog *catalog;
    struct range_names names;
    struct merge *ranges;   /* NULL for kernels */
    struct time_range next; /* the next range that marks a step; it starts at UINT64_MAX after the last */
};

/* A range that begins inside the last one is the same step's, on another thread or deeper in a recursion. */
static void read_next_range(struct marker_reader *reader) {
    for (const struct range_row *row; (row = merge_next(reader->ranges, NULL));) {
        const struct range_name *name = g_hash_table_lookup(reader->names.by_path, GSIZE_TO_POINTER(row->path));
        if (name && row->start_ns >= reader->next.to_ns && g_hash_table_contains(reader->marker->members, name->name)) {
            reader->next = (struct time_range){row->start_ns, row->start_ns + row->duration_ns};
            return;
        }
    }
    reader->next.from_ns = UINT64_MAX;
}

struct marker_reader *marker_reader_open(const struct marker *marker, const struct track *track) {
    struct marker_reader *reader = g_new(struct marker_reader, 1);
    *reader = (struct marker_reader){marker, track->catalog, .names = range_names_read(track->part)};
    if (marker->is_range) {
        reader->ranges = merge_open(&track->part, 1, &range_table, ALL_TIME);
        read_next_range(reader);
    }
    return reader;
}

void marker_reader_free(struct marker_reader *reader) {
    range_names_free(&reader->names);
    g_clear_pointer(&reader->ranges, merge_free);
    g_free(reader);
}

bool marker_reader_passes(struct marker_reader *reader, uint32_t key, uint64_t call_ns, uint64_t *end_ns) {
    if (!reader->ranges) {
        *end_ns = 0;
        return g_hash_table_contains(reader->marker->members, reader->catalog->kernels->pdata[key]);
    }
    bool has_passed = false;
    for (; reader->next.from_ns <= call_ns && reader->next.from_ns != UINT64_MAX; read_next_range(reader)) {
        *end_ns = reader->next.to_ns;
        has_passed = true;
    }
    return has_passed;
}
