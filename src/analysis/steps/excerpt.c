#include "analysis/steps/excerpt.h"

#include "analysis/model/launches.h"

enum {
    SPACING_PICKS = 255
};

static const struct {
    enum trait trait;
    const char *words[12], *unless[3];
} trait_words[] = {
    {TRAIT_UPLOAD, {"memcpy htod", "memcpy htoa"}, {NULL}},
    {TRAIT_DOWNLOAD, {"memcpy dtoh", "memcpy atoh"}, {NULL}},
    /* PyTorch's optimizers use multi_tensor_apply, but so does FSDP, to copy each layer's weights. */
    {TRAIT_UPDATE,
     {"multi_tensor_apply", "triton_for_", "adam", "sgd", "adagrad", "rmsprop", "optimizer"},
     {"hadamard", "copy"}},
    {TRAIT_PRODUCT, {"gemm", "nvjet", "xmma", "cutlass", "cijk_", "convolve", "fprop", "matmul"}, {NULL}},
    {TRAIT_TUNING, {"xla_fp_comparison", "xla_int_comparison", "redzone", "repeatbufferkernel"}, {NULL}},
    {TRAIT_ATTENTION, {"attention", "attn", "flash", "fmha", "sdpa", "softmax"}, {NULL}},
};

uint8_t *traits_new(const struct catalog *catalog) {
    uint8_t *traits = g_new0(uint8_t, catalog->kernels->len + 1);
    POINTERS_FOREACH(catalog->kernels, const struct kernel, kernel) {
        g_autofree char *name = g_ascii_strdown(kernel->name, -1);
        traits[kernel->index] = kernel->kind == KIND_KERNEL ? TRAIT_KERNEL : 0;
        for (size_t i = 0; i < G_N_ELEMENTS(trait_words); i++)
            if (text_mentions(name, trait_words[i].words) && !text_mentions(name, trait_words[i].unless))
                traits[kernel->index] |= trait_words[i].trait;
    }
    return traits;
}

const struct device *track_device(const struct catalog *catalog, const struct part *part) {
    g_autofree unsigned *counts = g_new0(unsigned, catalog->devices->len);
    const struct device *best = NULL;
    ARRAY_FOREACH(catalog->parts[part->index].shapes, const struct binding, shape) {
        counts[shape->device->index]++;
        if (!best || counts[shape->device->index] > counts[best->index])
            best = shape->device;
    }
    return best;
}

static bool is_in_track(const struct track *track, const struct chunk_header *header) {
    return header->table == launch_table.id && header->last_ns >= track->range.from_ns &&
           header->first_ns < track->range.to_ns;
}

uint64_t track_launch_count(const struct track *track) {
    uint64_t count = 0;
    ARRAY_FOREACH(track->part->chunks, const struct chunk_entry, entry)
        count += is_in_track(track, &entry->header) ? entry->header.row_count : 0;
    return count;
}

bool track_starts_blind(const struct track *track) {
    return part_row_count(track->part, &window_table) || track->range.from_ns > track->part->first_ns;
}

bool track_ends_blind(const struct track *track) {
    return part_row_count(track->part, &window_table) || !track->part->has_ending ||
           track->range.to_ns <= track->part->last_ns;
}

/* A time before which at least `skipped` of the track's launches start, if its chunks are in order. */
static uint64_t time_after(const struct track *track, uint64_t skipped) {
    uint64_t seen = 0, time_ns = track->range.from_ns;
    ARRAY_FOREACH(track->part->chunks, const struct chunk_entry, entry) {
        if (!is_in_track(track, &entry->header))
            continue;
        time_ns = skipped ? MAX(time_ns, entry->header.first_ns) : time_ns;
        if (seen >= skipped)
            break;
        seen += entry->header.row_count;
    }
    return time_ns;
}

/* What is carried from one launch to the next. */
struct reading {
    struct glimpse sums;
    uint64_t window, graph_call;
};

static struct glimpse glimpse_of(const struct track *track, const struct launch *launch, struct reading *reading) {
    const struct launch_row *row = launch->row;
    struct glimpse *sums = &reading->sums;
    sums->window += row->window != reading->window;
    reading->window = row->window;
    struct glimpse glimpse = *sums;
    glimpse.start_ns = row->start_ns;
    glimpse.call_ns = row->call_ns ?: row->start_ns;
    glimpse.shape = launch->shape->index;
    glimpse.stream = row->stream;
    glimpse.traits = track->traits[launch->shape->kernel->index];
    glimpse.is_in_graph = row->graph_node;
    glimpse.opens_graph = row->graph_node && row->correlation > reading->graph_call;
    glimpse.is_after_drain = row->call_ns > sums->before_ns;
    reading->graph_call = glimpse.opens_graph ? row->correlation : reading->graph_call;
    sums->before_ns = MAX(sums->before_ns, launch_end_ns(launch));
    sums->time_before_ns += row->duration_ns;
    sums->updates_before += (glimpse.traits & TRAIT_UPDATE) != 0;
    return glimpse;
}

struct excerpt *excerpt_read(const struct track *track, uint32_t limit, double place) {
    const uint64_t total = track_launch_count(track);
    const uint64_t skipped = total > limit ? (uint64_t)(place * (double)(total - limit)) : 0;
    const struct time_range range = {time_after(track, skipped), track->range.to_ns};
    g_autoptr(GPtrArray) parts = g_ptr_array_new();
    g_ptr_array_add(parts, track->part);
    limit = MIN(limit, total);
    struct excerpt *excerpt = g_new(struct excerpt, 1);
    *excerpt =
        (struct excerpt){track, .launches = g_new(struct glimpse, limit + 1), .keys = g_new(uint32_t, limit + 1)};

    OWNED(launches) launches = launches_open(track->catalog, parts, range);
    struct reading reading = {0};
    const struct launch *launch;
    while ((launch = launches_next(launches)) && excerpt->count < limit)
        if (launch->is_timed && launch->device == track->device)
            excerpt->launches[excerpt->count++] = glimpse_of(track, launch, &reading);
    excerpt->launches[excerpt->count] = reading.sums;

    excerpt->is_whole = !skipped && !launch;
    excerpt->has_start = !skipped && !track_starts_blind(track);
    excerpt->has_end = !launch && !track_ends_blind(track);
    excerpt_set_alphabet(excerpt, BY_KERNEL);
    return excerpt;
}

void excerpt_free(struct excerpt *excerpt) {
    g_free(excerpt->launches);
    g_free(excerpt->keys);
    g_free(excerpt);
}

void excerpt_set_alphabet(struct excerpt *excerpt, enum alphabet alphabet) {
    excerpt->alphabet = alphabet;
    const GPtrArray *shapes = excerpt->track->catalog->shapes;
    for (uint32_t i = 0; i < excerpt->count; i++)
        excerpt->keys[i] = key_of_shape(shapes->pdata[excerpt->launches[i].shape], alphabet);
}

uint64_t excerpt_call_spacing_ns(const struct excerpt *excerpt) {
    g_autoptr(GArray) spacings = numbers_new();
    for (size_t turn = 0; excerpt->count > 1 && turn < SPACING_PICKS; turn++) {
        const struct glimpse *launch = &excerpt->launches[spread_pick(turn, excerpt->count - 1)];
        /* After a drain the CPU was not held up by a full queue, so the spacing is its own pace. */
        if (launch[1].call_ns > launch->call_ns && launch[1].is_after_drain && !(launch->traits & TRAIT_DOWNLOAD) &&
            launch->is_after_drain)
            numbers_add(spacings, launch[1].call_ns - launch->call_ns);
    }
    return spacings->len >= SPACING_PICKS / 16 ? median_of(spacings) : 0;
}

uint64_t median_of(GArray *values) {
    g_array_sort(values, compare_uint64s);
    return values->len ? g_array_index(values, uint64_t, (values->len - 1) / 2) : 0;
}
