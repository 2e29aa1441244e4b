#include "analysis/model/catalog.h"

#include "analysis/model/keys.h"
#include "analysis/model/launch_metrics.h"
#include "base/demangle.h"
#include "base/hash.h"
#include "base/macros.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum {
    MAX_METRICS = 4096 /* more are ignored; the vendors' largest sets have some hundreds */
};

static const char *const role_names[ROLE_OTHER] = {
    [ROLE_DRAM_READ] = "dram_read_bytes",
    [ROLE_DRAM_WRITE] = "dram_write_bytes",
    [ROLE_L2] = "l2_bytes",
    [ROLE_INSTRUCTIONS] = "instructions",
    [ROLE_FMA] = "fma_instructions",
    [ROLE_FMA_CYCLES] = "fma_active_cycles",
    [ROLE_TENSOR] = "tensor_active_cycles",
    [ROLE_FP64] = "fp64_active_cycles",
    [ROLE_ACTIVE_CYCLES] = "sm_active_cycles",
    [ROLE_WARP_CYCLES] = "active_warp_cycles",
    [ROLE_ELAPSED_CYCLES] = "sm_elapsed_cycles",
    [ROLE_PCIE_READ] = "pcie_read_bytes",
    [ROLE_PCIE_WRITE] = "pcie_write_bytes",
    [ROLE_FLOP_FP64] = "flop_fp64",
    [ROLE_FLOP_FP32] = "flop_fp32",
    [ROLE_FLOP_FP16] = "flop_fp16",
    [ROLE_FLOP_TENSOR] = "flop_tensor",
    [ROLE_INTENSITY] = "arithmetic_intensity",
};

/* What is needed only while merging. The hash tables map text to items. */
struct loader {
    struct catalog *catalog;
    GHashTable *devices, *kernels_by_mangled_name, *kernels_by_id_text, *metrics;
    struct intern shapes, grids, codes, alikes;
    GPtrArray *firsts_alike; /* struct shape, by alike_index */
    bool has_measurements;
};

static const char *keep_text(const struct loader *loader, const char *text) {
    return g_string_chunk_insert_const(loader->catalog->strings, text);
}

static int compare_bindings(const void *left, const void *right) {
    return COMPARE(((const struct binding *)left)->id, ((const struct binding *)right)->id);
}

const struct binding *bindings_search(const GArray *bindings, uint64_t id) {
    const struct binding key = {.id = id};
    return bindings->len ? bsearch(&key, bindings->data, bindings->len, sizeof key, compare_bindings) : NULL;
}

static GArray *bindings_new(void) {
    return g_array_new(false, false, sizeof(struct binding));
}

/* A sampler may know less of a device than a collector does, so each row fills in what is still missing. */
static void complete_device(const struct loader *loader, struct device_row *known, const struct device_row *row) {
    for (size_t i = 0, offset = 0; i < device_table.column_count; offset += column_size(&device_table.columns[i++])) {
        void *to = (char *)known + offset;
        const void *from = (const char *)row + offset;
        if (device_table.columns[i].type == COLUMN_UINT && !*(uint64_t *)to)
            *(uint64_t *)to = *(const uint64_t *)from;
        else if (device_table.columns[i].type == COLUMN_TEXT && !*(*(const char **)to ?: ""))
            *(const char **)to = keep_text(loader, *(const char *const *)from ?: "");
    }
}

static struct device *merge_device(struct loader *loader, const struct part *part, const struct device_row *row) {
    char *key = row->uuid && *row->uuid ? g_strconcat(part->process.host, "\n", row->uuid, NULL)
                                        : g_strdup_printf("%u %" PRIu64, part->index, row->id);
    struct device *device = g_hash_table_lookup(loader->devices, key);
    if (!device) {
        device = g_new(struct device, 1);
        *device = (struct device){.index = loader->catalog->devices->len, .host = part->process.host};
        g_ptr_array_add(loader->catalog->devices, device);
    }
    g_hash_table_insert(loader->devices, key, device);
    complete_device(loader, &device->row, row);
    return device;
}

/* A device whose row was lost still gets its launches. */
static struct device *find_device(struct loader *loader, const struct part *part, uint64_t id) {
    const struct binding *binding = bindings_search(loader->catalog->parts[part->index].devices, id);
    return binding ? binding->item
                   : merge_device(loader, part,
                                  &(struct device_row){.id = id, .name = "unknown GPU", .backend = part->process.role});
}

bool text_mentions(const char *text, const char *const *words) {
    while (*words && !strstr(text, *words))
        words++;
    return *words;
}

static enum framework framework_of(const struct kernel *kernel) {
    if (KERNEL_MENTIONS(kernel, "at::native::", "triton_poi_", "triton_red_", "triton_per_"))
        return FRAMEWORK_PYTORCH;
    const bool is_xlas = KERNEL_MENTIONS(kernel, "loop_", "input_", "gemm_fusion") &&
                         KERNEL_MENTIONS(kernel, "_fusion") && !strchr(kernel->name, '(');
    return is_xlas ? FRAMEWORK_JAX : FRAMEWORK_ANY;
}

/* Types among the arguments say nothing: a kernel may take a communicator and only compute. */
static enum kernel_work classify(const char *name) {
    static const char *const libraries[] = {"nccl", "rccl", "msccl", "nvshmem", "deep_ep", "cross_device_reduce", NULL};
    static const char *const collectives[] = {"allreduce", "allgather", "reducescatter", NULL};
    g_autoptr(GString) head = g_string_ascii_down(g_string_new(name));
    g_string_replace(head, "(anonymous namespace)", "", 0);
    g_string_truncate(head, strcspn(head->str, "<("));
    if (!text_mentions(head->str, libraries))
        return WORK_COMPUTE;
    return text_mentions(head->str, collectives) ? WORK_COLLECTIVE : WORK_COMMUNICATION;
}

/* Kernels are told apart by the text that their ids come from. The mangled name would not do, because that of an
 * anonymous namespace changes from build to build. */
static struct kernel *merge_kernel(struct loader *loader, const struct kernel_row *row) {
    struct kernel *kernel = g_hash_table_lookup(loader->kernels_by_mangled_name, row->name);
    if (kernel)
        return kernel;
    AUTO_FREE char *demangled = demangle_for_id(row->name);
    const char *mangled_name = keep_text(loader, row->name), *id_text = keep_text(loader, demangled ?: row->name);
    kernel = g_hash_table_lookup(loader->kernels_by_id_text, id_text);
    if (!kernel) {
        AUTO_FREE char *readable = demangle(row->name);
        const char *name = keep_text(loader, readable ?: row->name);
        kernel = g_new(struct kernel, 1);
        *kernel = (struct kernel){.index = loader->catalog->kernels->len,
                                  .kind = row->kind <= KIND_MEMSET ? row->kind : KIND_COPY,
                                  .work = classify(name),
                                  .mangled_name = mangled_name,
                                  .name = name};
        kernel->framework = framework_of(kernel);
        snprintf(kernel->id, sizeof kernel->id, "%016" PRIx64, hash_bytes(id_text, strlen(id_text)));
        g_ptr_array_add(loader->catalog->kernels, kernel);
        g_hash_table_insert(loader->kernels_by_id_text, (char *)id_text, kernel);
    }
    g_hash_table_insert(loader->kernels_by_mangled_name, (char *)mangled_name, kernel);
    return kernel;
}

/* Static kernels of two source files can have one readable name. Each then gets the start of its id after it. */
static void tell_namesakes_apart(const struct loader *loader) {
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL), shared = g_hash_table_new(NULL, NULL);
    POINTERS_FOREACH(loader->catalog->kernels, const struct kernel, kernel)
        if (!g_hash_table_add(seen, (char *)kernel->name))
            g_hash_table_add(shared, (char *)kernel->name);
    POINTERS_FOREACH(loader->catalog->kernels, struct kernel, kernel) {
        if (!g_hash_table_contains(shared, kernel->name))
            continue;
        g_autofree char *name = g_strdup_printf("%s [%.8s]", kernel->name, kernel->id);
        kernel->name = keep_text(loader, name);
    }
}

static uint64_t volume(uint64_t x, uint64_t y, uint64_t z) {
    return x * MAX(y, 1) * MAX(z, 1);
}

static struct shape *merge_shape(struct loader *loader, const struct kernel *kernel, struct shape_row row,
                                 const char *config) {
    row.id = row.device = row.context = 0;
    row.kernel = kernel->index;
    /* These two are not known of a launch that was measured exactly, which must share its shape with the others. */
    struct shape_row key = row;
    key.sm_shared_bytes = key.local_bytes = 0;
    /* The first release numbers no namesakes, so resources tell them apart too. But tracing may add two registers,
     * which a launch that was measured exactly lacks. */
    const uint64_t code[] = {row.kernel, (uintptr_t)config, row.namesake, loader->has_measurements ? 0 : row.registers,
                             row.static_shared_bytes};
    const uint32_t code_index = key.id = index_of_key(&loader->codes, code, sizeof code, NULL);
    bool added;
    const uint32_t index = index_of_key(&loader->shapes, &key, sizeof key, &added);
    if (added) {
        const uint64_t grid[] = {row.kernel, row.grid_x, row.grid_y, row.grid_z, row.block_x, row.block_y, row.block_z};
        const uint32_t alike[] = {index_of_key(&loader->grids, grid, sizeof grid, NULL), code_index};
        const struct shape shape = {.index = index,
                                    .grid_index = alike[0],
                                    .code_index = code_index,
                                    .alike_index = index_of_key(&loader->alikes, alike, sizeof alike, NULL),
                                    .config = config,
                                    .kernel = kernel,
                                    .blocks = volume(row.grid_x, row.grid_y, row.grid_z),
                                    .threads_per_block = volume(row.block_x, row.block_y, row.block_z),
                                    .row = row};
        struct shape *kept = g_memdup2(&shape, sizeof shape);
        if (shape.alike_index == loader->firsts_alike->len)
            g_ptr_array_add(loader->firsts_alike, kept);
        kept->first_alike = loader->firsts_alike->pdata[shape.alike_index];
        g_ptr_array_add(loader->catalog->shapes, kept);
    }
    struct shape *shape = loader->catalog->shapes->pdata[index];
    shape->row.sm_shared_bytes = MAX(shape->row.sm_shared_bytes, row.sm_shared_bytes);
    shape->row.local_bytes = MAX(shape->row.local_bytes, row.local_bytes);
    return shape;
}

static struct metric *merge_metric(struct loader *loader, const struct metric_row *row) {
    struct catalog *catalog = loader->catalog;
    struct metric *metric = g_hash_table_lookup(loader->metrics, row->name);
    if (metric || catalog->metrics->len >= MAX_METRICS)
        return metric;
    metric = g_new(struct metric, 1);
    *metric = (struct metric){.index = catalog->metrics->len,
                              .name = keep_text(loader, row->name),
                              .source = keep_text(loader, row->source),
                              .unit = keep_text(loader, row->unit),
                              .rollup = keep_text(loader, row->rollup),
                              .is_rate = row->is_rate};
    while (metric->role < ROLE_OTHER && strcmp(role_names[metric->role], row->name) != 0)
        metric->role++;
    if (metric->role < ROLE_OTHER)
        catalog->roles[metric->role] = metric;
    g_ptr_array_add(catalog->metrics, metric);
    g_hash_table_insert(loader->metrics, (char *)metric->name, metric);
    return metric;
}

/* Ranks may launch their functions in different orders, so one with a configuration is numbered only among those that
 * have the same. */
struct config {
    const char *text;
    uint64_t namesake;
};

static char *config_key(const struct kernel *kernel, uint64_t context, uint64_t namesake) {
    return g_strdup_printf("%u %" PRIu64 " %" PRIu64, kernel->index, context, namesake);
}

/* struct config by config_key */
static GHashTable *load_configs(const struct loader *loader, struct part *part) {
    GHashTable *configs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    PART_FOREACH(part, function_config, row) {
        const struct kernel *kernel = g_hash_table_lookup(loader->kernels_by_mangled_name, row->name);
        if (!kernel)
            continue;
        const char *text = keep_text(loader, row->text);
        char *key = config_key(kernel, row->context, (uintptr_t)text);
        const struct config config = {text, GPOINTER_TO_SIZE(g_hash_table_lookup(counts, key))};
        g_hash_table_insert(counts, key, GSIZE_TO_POINTER(config.namesake + 1));
        g_hash_table_insert(configs, config_key(kernel, row->context, row->namesake),
                            g_memdup2(&config, sizeof config));
    }
    return configs;
}

static void load_shapes(struct loader *loader, struct part *part, GArray *shapes) {
    g_autoptr(GArray) kernels = bindings_new();
    PART_FOREACH(part, kernel, row)
        g_array_append_val(kernels, ((struct binding){.id = row->id, .item = merge_kernel(loader, row)}));
    g_array_sort(kernels, compare_bindings);
    g_autoptr(GHashTable) configs = load_configs(loader, part);
    PART_FOREACH(part, shape, row) {
        const struct binding *kernel = bindings_find(kernels, row->kernel);
        if (!kernel)
            continue;
        g_autofree char *key =
            g_hash_table_size(configs) ? config_key(kernel->item, row->context, row->namesake) : NULL;
        const struct config *config = key ? g_hash_table_lookup(configs, key) : NULL;
        struct shape_row own = *row;
        own.namesake = config ? config->namesake : row->namesake;
        g_array_append_val(
            shapes, ((struct binding){row->id, merge_shape(loader, kernel->item, own, config ? config->text : NULL),
                                      find_device(loader, part, row->device), row->context}));
    }
    g_array_sort(shapes, compare_bindings);
}

static void load_part(struct loader *loader, struct part *part) {
    struct part_bindings *bindings = &loader->catalog->parts[part->index];
    *bindings = (struct part_bindings){bindings_new(), bindings_new(), bindings_new()};
    PART_FOREACH(part, device, row)
        g_array_append_val(bindings->devices,
                           ((struct binding){.id = row->id, .item = merge_device(loader, part, row)}));
    g_array_sort(bindings->devices, compare_bindings);
    load_shapes(loader, part, bindings->shapes);
    PART_FOREACH(part, setting, row)
        if (strcmp(row->name, PROGRAM_SETTING) == 0)
            loader->catalog->program = keep_text(loader, row->value);
    PART_FOREACH(part, metric, row) {
        struct metric *metric = merge_metric(loader, row);
        if (metric)
            g_array_append_val(bindings->metrics,
                               ((struct binding){row->id, metric, find_device(loader, part, row->device), 0}));
    }
    g_array_sort(bindings->metrics, compare_bindings);
}

static void derive_intensity(struct loader *loader) {
    const struct metric *const *roles = loader->catalog->roles;
    if ((roles[ROLE_FLOP_FP64] || roles[ROLE_FLOP_FP32] || roles[ROLE_FLOP_FP16] || roles[ROLE_FLOP_TENSOR]) &&
        roles[ROLE_DRAM_READ] && roles[ROLE_DRAM_WRITE])
        merge_metric(loader, &(struct metric_row){.name = role_names[ROLE_INTENSITY],
                                                  .source = "flop_* / (dram_read_bytes + dram_write_bytes)",
                                                  .unit = "flop/byte",
                                                  .rollup = "sum",
                                                  .is_rate = true});
}

/* A counter of the same name comes first. */
static void derive_launch_metrics(struct loader *loader, struct part *part) {
    PART_FOREACH(part, setting, row) {
        const struct launch_metric *wanted =
            strcmp(row->name, LAUNCH_METRIC_SETTING) == 0 ? launch_metric_find(row->value) : NULL;
        if (!wanted || g_hash_table_contains(loader->metrics, wanted->name))
            continue;
        struct metric *metric = merge_metric(
            loader,
            &(struct metric_row){.name = wanted->name, .source = wanted->name, .unit = wanted->unit, .rollup = "sum"});
        if (metric)
            metric->of_launch = wanted;
        loader->catalog->has_launch_metrics = true;
    }
}

static void load_part_peaks(const struct catalog *catalog, struct part *part) {
    const GArray *metrics = catalog->parts[part->index].metrics;
    ARRAY_FOREACH(metrics, const struct binding, binding)
        binding->device->is_measured[((struct metric *)binding->item)->index] |= !part_is_sampler(part);
    PART_FOREACH(part, peak, row) {
        const struct binding *binding = bindings_find(metrics, row->metric);
        if (!binding || !isfinite(row->per_sm_cycle) || !isfinite(row->per_ns))
            continue;
        struct peak *peak = &binding->device->peaks[((struct metric *)binding->item)->index];
        *peak = (struct peak){MAX(peak->per_sm_cycle, row->per_sm_cycle), MAX(peak->per_ns, row->per_ns)};
    }
}

static void load_peaks(const struct catalog *catalog) {
    POINTERS_FOREACH(catalog->devices, struct device, device) {
        device->peaks = g_new0(struct peak, catalog->metrics->len);
        device->is_measured = g_new0(bool, catalog->metrics->len);
    }
    POINTERS_FOREACH(catalog->recording->parts, struct part, part)
        load_part_peaks(catalog, part);
    POINTERS_FOREACH(catalog->devices, struct device, device)
        for (enum metric_role role = ROLE_DRAM_READ; role <= ROLE_DRAM_WRITE; role++)
            if (catalog->roles[role] && device->row.dram_bytes_per_s)
                device->peaks[catalog->roles[role]->index] =
                    (struct peak){.per_ns = (double)device->row.dram_bytes_per_s / 1e9};
}

static void device_free(void *pointer) {
    struct device *device = pointer;
    g_free(device->peaks);
    g_free(device->is_measured);
    g_free(device);
}

struct catalog *catalog_new(const struct recording *recording) {
    struct catalog *catalog = g_new(struct catalog, 1);
    *catalog = (struct catalog){.recording = recording,
                                .devices = g_ptr_array_new_with_free_func(device_free),
                                .kernels = g_ptr_array_new_with_free_func(g_free),
                                .shapes = g_ptr_array_new_with_free_func(g_free),
                                .metrics = g_ptr_array_new_with_free_func(g_free),
                                .parts = g_new0(struct part_bindings, recording->parts->len),
                                .strings = g_string_chunk_new(4096)};
    g_autoptr(GHashTable) devices = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) mangled_names = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) metrics = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) firsts_alike = g_ptr_array_new();
    struct loader loader = {catalog,
                            devices,
                            mangled_names,
                            names,
                            metrics,
                            .firsts_alike = firsts_alike,
                            .has_measurements = recording_row_count(recording, &measurement_table)};
    POINTERS_FOREACH(recording->parts, struct part, part)
        load_part(&loader, part);
    tell_namesakes_apart(&loader);
    derive_intensity(&loader);
    POINTERS_FOREACH(recording->parts, struct part, part)
        derive_launch_metrics(&loader, part);
    load_peaks(catalog);
    intern_free(&loader.shapes);
    intern_free(&loader.grids);
    intern_free(&loader.codes);
    intern_free(&loader.alikes);
    return catalog;
}

void catalog_free(struct catalog *catalog) {
    for (unsigned i = 0; i < catalog->recording->parts->len; i++) {
        g_array_unref(catalog->parts[i].devices);
        g_array_unref(catalog->parts[i].shapes);
        g_array_unref(catalog->parts[i].metrics);
    }
    g_free(catalog->parts);
    g_ptr_array_unref(catalog->devices);
    g_ptr_array_unref(catalog->kernels);
    g_ptr_array_unref(catalog->shapes);
    g_ptr_array_unref(catalog->metrics);
    g_string_chunk_free(catalog->strings);
    g_free(catalog);
}

const struct metric *catalog_find_metric(const struct catalog *catalog, const char *name) {
    POINTERS_FOREACH(catalog->metrics, const struct metric, metric)
        if (g_ascii_strcasecmp(metric->name, name) == 0 || (*name && g_ascii_strcasecmp(metric->source, name) == 0))
            return metric;
    return NULL;
}

double catalog_intensity(const struct catalog *catalog, const double *values) {
    const struct metric *const *roles = catalog->roles;
    if (!roles[ROLE_DRAM_READ] || !roles[ROLE_DRAM_WRITE])
        return NAN;
    double flop = 0;
    for (enum metric_role role = ROLE_FLOP_FP64; role <= ROLE_FLOP_TENSOR; role++)
        flop += roles[role] ? values[roles[role]->index] : 0;
    const double bytes = values[roles[ROLE_DRAM_READ]->index] + values[roles[ROLE_DRAM_WRITE]->index];
    return bytes > 0 ? flop / bytes : NAN;
}
