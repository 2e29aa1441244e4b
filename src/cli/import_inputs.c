#include "cli/import_inputs.h"

#include "base/macros.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

struct reading {
    struct import_inputs *inputs;
    GHashTable *dispatches; /* a file's name, less its shader engine, to an element of the inputs' dispatches */
    GHashTable *seen;       /* the real paths of the traces */
    GRegex *engine_pattern, *marker_pattern, *run_pattern;
};

static void trace_file_clear(void *pointer) {
    struct trace_file *file = pointer;
    g_free(file->path);
    g_free(file->run);
    g_mapped_file_unref(file->contents);
}

static void offer_clear(void *pointer) {
    struct offered_code *offer = pointer;
    g_free(offer->path);
    g_free(offer->run);
    elf_file_free(offer->object);
}

void import_inputs_free(struct import_inputs *inputs) {
    g_ptr_array_unref(inputs->dispatches);
    g_array_unref(inputs->offers);
    g_ptr_array_unref(inputs->warnings);
    g_free(inputs);
}

/* Gives the number in a pattern's first group, and where its digits lie. */
static bool find_number(const GRegex *pattern, const char *path, uint64_t *number, int *start, int *end) {
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(pattern, path, 0, &match) || !g_match_info_fetch_pos(match, 1, start, end))
        return false;
    *number = g_ascii_strtoull(path + *start, NULL, 10);
    return true;
}

static char *run_of(const struct reading *reading, const char *path) {
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(reading->run_pattern, absolute, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

static bool parse_base(const char *text, uint64_t *base) {
    g_autofree char *digits = g_strstrip(g_strdup(text));
    const bool has_prefix = g_ascii_strncasecmp(digits, "0x", 2) == 0;
    const bool is_hexadecimal = has_prefix || strpbrk(digits, "abcdefABCDEF");
    return g_ascii_string_to_unsigned(digits + 2 * has_prefix, is_hexadecimal ? 16 : 10, 0, INT64_MAX, base, NULL);
}

static bool is_same_offer(const struct offered_code *left, const struct offered_code *right) {
    const struct cursor a = left->object->contents, b = right->object->contents;
    const bool is_same_place =
        !right->has_load_delta || (left->has_load_delta && left->load_delta == right->load_delta);
    return is_same_place && !right->marker_id && a.size == b.size && !memcmp(a.data, b.data, a.size);
}

static bool add_code_object(struct reading *reading, const char *argument, GError **error) {
    const char *at = g_file_test(argument, G_FILE_TEST_EXISTS) ? NULL : strrchr(argument, '@');
    g_autofree char *path = at ? g_strndup(argument, at - argument) : g_strdup(argument);
    struct offered_code offer = {.has_load_delta = at};
    if (at && !parse_base(at + 1, &offer.load_delta))
        return FAIL(error, "the load base of %s must be a number, such as 0x7f0000001000, not '%s'", path, at + 1);
    OWNED(elf_file) object = offer.object = elf_file_open(path, error);
    if (!object)
        return false;
    if (object->machine != EM_AMDGPU && object->machine != EM_NONE)
        return FAIL(error,
                    "%s is not an AMD code object. If it is a program or a library, extract its code objects "
                    "with `llvm-objdump --offloading`",
                    path);
    if (!elf_file_section(object, ".text") && !object->segments->len)
        return FAIL(error, "%s holds no code; it may be cut short", path);
    find_number(reading->marker_pattern, path, &offer.marker_id, &(int){0}, &(int){0});
    ARRAY_FOREACH(reading->inputs->offers, struct offered_code, other) {
        if (is_same_offer(other, &offer))
            return true;
        if (at && other->has_load_delta && other->load_delta == offer.load_delta)
            return FAIL(error, "%s and %s cannot both be loaded at 0x%" PRIx64 "; import each run by itself",
                        other->path, path, offer.load_delta);
    }
    offer.run = run_of(reading, path);
    offer.path = g_steal_pointer(&path);
    offer.object = g_steal_pointer(&object);
    g_array_append_val(reading->inputs->offers, offer);
    return true;
}

/* Files whose names differ only in the shader engine are of one dispatch. */
static void add_trace(struct reading *reading, struct trace_file file) {
    uint64_t engine = file.header.shader_engine;
    int start = 0, end = 0;
    find_number(reading->engine_pattern, file.path, &engine, &start, &end);
    file.header.shader_engine = engine;
    file.run = run_of(reading, file.path);
    char *key = g_strdup_printf("%d %.*s%s", file.header.family, start, file.path, file.path + end);
    GArray *dispatch = g_hash_table_lookup(reading->dispatches, key);
    if (!dispatch) {
        dispatch = g_array_new(false, false, sizeof file);
        g_array_set_clear_func(dispatch, trace_file_clear);
        g_ptr_array_add(reading->inputs->dispatches, dispatch);
    }
    g_hash_table_insert(reading->dispatches, key, dispatch);
    g_array_append_val(dispatch, file);
}

static bool add_file(struct reading *reading, const char *path, GError **error) {
    struct stat status;
    if (stat(path, &status) != 0)
        return FAIL(error, "cannot read %s: %s", path, g_strerror(errno));
    if (!S_ISREG(status.st_mode))
        return FAIL(error, "cannot read %s: it is not a regular file", path);
    if (!g_hash_table_add(reading->seen, realpath(path, NULL) ?: strdup(path)))
        return true;
    g_autoptr(GMappedFile) contents = g_mapped_file_new(path, false, error);
    if (!contents)
        return false;
    struct trace_file file = {.contents = contents};
    const struct cursor bytes = trace_file_bytes(&file);
    if (bytes.size >= SELFMAG && memcmp(bytes.data, ELFMAG, SELFMAG) == 0)
        return add_code_object(reading, path, error);
    g_autoptr(GError) problem = NULL;
    if (trace_header_read(bytes, &file.header, &problem))
        add_trace(reading, (struct trace_file){g_strdup(path), g_steal_pointer(&contents), file.header, NULL});
    else
        g_ptr_array_add(reading->inputs->warnings, g_strconcat(path, " ", problem->message, NULL));
    return true;
}

static int path_compare(const void *a, const void *b) {
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

static bool add_folder(struct reading *reading, const char *path, GError **error) {
    g_autoptr(GDir) folder = g_dir_open(path, 0, error);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (const char *name; folder && (name = g_dir_read_name(folder));)
        if (g_regex_match_simple("\\.(att|co|hsaco)$|code_object_id_\\d+\\.out$", name, G_REGEX_CASELESS | G_REGEX_RAW,
                                 0))
            g_ptr_array_add(paths, g_build_filename(path, name, NULL));
    g_ptr_array_sort(paths, path_compare);
    POINTERS_FOREACH(paths, char, file)
        if (!add_file(reading, file, error))
            return false;
    return folder;
}

static int engine_compare(const void *a, const void *b) {
    const struct trace_file *left = a, *right = b;
    return COMPARE(left->header.shader_engine, right->header.shader_engine);
}

static bool check_inputs(const struct import_inputs *inputs, GError **error) {
    if (!inputs->dispatches->len)
        return FAIL(error, "nothing to import: %s",
                    inputs->warnings->len ? (char *)inputs->warnings->pdata[0] : "no .att file was given");
    POINTERS_FOREACH(inputs->dispatches, GArray, dispatch)
        ARRAY_FOREACH(inputs->offers, struct offered_code, offer)
            if (offered_code_suits(offer, g_array_index(dispatch, struct trace_file, 0).header.family))
                return true;
    if (!inputs->offers->len)
        return true;
    const struct trace_file *trace = (const void *)((GArray *)inputs->dispatches->pdata[0])->data;
    const struct offered_code *offer = (const void *)inputs->offers->data;
    return FAIL(error, "%s is code for %s, but %s is a trace of gfx%d", offer->path, amd_processor_of(offer->object),
                trace->path, trace->header.family);
}

struct import_inputs *import_inputs_read(char *const *files, char *const *code_objects, GError **error) {
    OWNED(import_inputs) inputs = g_new(struct import_inputs, 1);
    *inputs = (struct import_inputs){g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
                                     g_array_new(false, false, sizeof(struct offered_code)),
                                     g_ptr_array_new_with_free_func(g_free)};
    g_array_set_clear_func(inputs->offers, offer_clear);
    g_autoptr(GHashTable) dispatches = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
    const GRegexCompileFlags flags = G_REGEX_CASELESS | G_REGEX_RAW;
    g_autoptr(GRegex) engine =
        g_regex_new("(?<![a-z])(?:se|shader_engine)[_-]?(\\d{1,4})(?!\\d)[^/]*$", flags, 0, NULL);
    g_autoptr(GRegex) marker = g_regex_new("code_object_id_(\\d+)[^/]*$", flags, 0, NULL);
    g_autoptr(GRegex) run =
        g_regex_new("^(.*?)(?:\\d+_shader_engine|gfx[0-9a-f]+_code_object_id)_[^/]*$", flags, 0, NULL);
    struct reading reading = {inputs, dispatches, seen, engine, marker, run};
    for (; code_objects && *code_objects; code_objects++)
        if (!add_code_object(&reading, *code_objects, error))
            return NULL;
    for (; *files; files++)
        if (!(g_file_test(*files, G_FILE_TEST_IS_DIR) ? add_folder : add_file)(&reading, *files, error))
            return NULL;
    POINTERS_FOREACH(inputs->dispatches, GArray, dispatch)
        g_array_sort(dispatch, engine_compare);
    return check_inputs(inputs, error) ? g_steal_pointer(&inputs) : NULL;
}
