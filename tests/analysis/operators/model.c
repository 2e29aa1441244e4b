#include "model.h"

const char *text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *result = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return keep(result, g_free);
}

struct model *model_open(const char *folder) {
    struct model *model = keep(g_new0(struct model, 1), g_free);
    model->gpu = synthetic_gpu(folder, (struct process_row){0}, NULL);
    model->ids = keep(g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL), (GDestroyNotify)g_hash_table_unref);
    model->is_following = true;
    return model;
}

static uint64_t known_id(const struct model *model, const char *key) {
    return GPOINTER_TO_SIZE(g_hash_table_lookup(model->ids, key));
}

static uint64_t note_id(struct model *model, const char *key, uint64_t id) {
    g_hash_table_insert(model->ids, g_strdup(key), GSIZE_TO_POINTER(id));
    return id;
}

static uint64_t module_id(struct model *model, const char *path) {
    if (known_id(model, path))
        return known_id(model, path);
    const char *dot = strrchr(path, '.');
    g_autofree char *outer = g_strndup(path, dot ? (size_t)(dot - path) : 0);
    const uint64_t parent = *path ? module_id(model, outer) : 0;
    SYNTHETIC_ADD(model->gpu, model_module, ++model->module_count, parent, dot ? dot + 1 : path,
                  *path ? "Part" : "Net");
    return note_id(model, path, model->module_count);
}

static GArray *parse_inputs(const char *inputs) {
    GArray *numbers = g_array_new(false, false, sizeof(uint64_t));
    g_auto(GStrv) words = g_strsplit(inputs ?: "", " ", -1);
    for (char **word = words; *word; word++) {
        g_auto(GStrv) sizes = g_strsplit(strpbrk(*word, ":=") + 1, ",", -1);
        const uint64_t header[] = {**word == '=' ? ARGUMENT_INTEGER_LIST : ARGUMENT_TENSOR,
                                   **word == 'b'   ? ELEMENT_BF16
                                   : **word == 'f' ? ELEMENT_F32
                                                   : 0,
                                   g_strv_length(sizes)};
        g_array_append_vals(numbers, header, G_N_ELEMENTS(header));
        for (char **size = sizes; *size; size++)
            g_array_append_val(numbers, (uint64_t){g_ascii_strtoull(*size, NULL, 10)});
    }
    return numbers;
}

uint64_t model_call(struct model *model, struct call call) {
    const char *kernel = call.kernel ?: call.name;
    g_autofree char *key = g_strdup_printf("%s %d", kernel, (int)call.blocks);
    const uint64_t shape =
        known_id(model, key) ?: note_id(model, key, synthetic_kernel(model->gpu, kernel, call.blocks ?: 1000));
    const uint64_t id = model->is_following ? ++model->operator_count : 0;
    g_autoptr(GArray) numbers = parse_inputs(call.inputs);
    if (id)
        SYNTHETIC_ADD(model->gpu, operator, id, call.parent, call.name,
                      {(uint64_t *)(void *)numbers->data, numbers->len}, .phase = call.phase ?: OPERATOR_PHASE_FORWARD,
                      .module = call.module ? module_id(model, call.module) : 0, .stack = call.stack,
                      .generated = call.generated);
    synthetic_launch_row(model->gpu, (struct launch_row){.duration_ns = call.duration_ns ?: 100000,
                                                         .shape = shape,
                                                         .call_ns = model->gpu->now_ns,
                                                         .operator_id = id});
    return id;
}

void model_begin_step(struct model *model) {
    const uint64_t upload =
        known_id(model, "upload")
            ?: note_id(model, "upload", synthetic_shape(model->gpu, "memcpy HtoD", KIND_COPY, (struct shape_row){0}));
    const uint64_t id = model->is_following ? ++model->operator_count : 0;
    if (id)
        SYNTHETIC_ADD(model->gpu, operator, id, .name = "");
    model->gpu->now_ns += 20000;
    synthetic_launch_row(
        model->gpu,
        (struct launch_row){.duration_ns = 1000, .shape = upload, .call_ns = model->gpu->now_ns, .operator_id = id});
}

void model_end(struct model *model) {
    synthetic_end(model->gpu);
}

static const char *text_or_empty(json_object *row, const char *pointer) {
    return json_at(row, pointer) ? text_at(row, pointer) : "";
}

const char *operator_lines(const char *options) {
    json_object *report = shell_json("kerntap report run.ktap --by operator --format json %s", options);
    GString *lines = g_string_new("\n");
    for (size_t i = 0; i < length_at(report, "/operators"); i++) {
        json_object *row = json_at(report, text("/operators/%zu", i));
        g_string_append_printf(lines, "%.0f %s %s @%s\n", number_at(row, "/calls"), text_or_empty(row, "/name"),
                               text_or_empty(row, "/inputs"), text_or_empty(row, "/module"));
    }
    return keep(g_string_free(lines, false), g_free);
}
