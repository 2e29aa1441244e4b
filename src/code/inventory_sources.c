#include "code/inventory_sources.h"

#include "base/macros.h"

#include <errno.h>
#include <sys/stat.h>

/* The first that recognises a file reads it. */
static const struct inventory_source *const sources[] = {
    &jitdump_source, &amd_code_object_source, &recorded_gpu_code_source,
    &perf_map_source, /* last, since it has no magic number */
};

enum {
    MAX_FILE_GIB = 8
};

static void list_recording(struct inventory *inventory, const struct recording *recording) {
    inventory->start_time = recording->first_ns;
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++)
        if (sources[i]->list_recording)
            sources[i]->list_recording(inventory, recording);
    POINTERS_FOREACH(recording->problems, const char, problem)
        inventory_warn(inventory, "%s", problem);
    POINTERS_FOREACH(recording->parts, const struct part, part)
        POINTERS_FOREACH(part->damage, const char, damage)
            inventory_warn(inventory, "%s", damage);
    if (!inventory->objects->len)
        inventory_warn(inventory, "the recording holds no code objects and no JIT-compiled code");
}

static bool refuse_unknown_file(const char *path, GError **error) {
    g_autoptr(GString) kinds = g_string_new("a recording");
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++)
        if (sources[i]->file_kind)
            g_string_append_printf(kinds, ", %s", sources[i]->file_kind);
    return FAIL(error, "cannot read %s: it is none of these: %s", path, kinds->str);
}

/* Copies the file instead of mapping it, because its writer may still be running, and may shorten it. */
static bool read_file(const char *path, struct buffer *bytes, GError **error) {
    const uint64_t limit_bytes = (uint64_t)MAX_FILE_GIB << 30;
    struct stat file;
    int status = stat(path, &file) == 0 ? 0 : -errno;
    if (status == 0 && (S_ISCHR(file.st_mode) || S_ISBLK(file.st_mode)))
        return FAIL(error, "cannot read %s: it is a device, not a file", path);
    if (status == 0)
        status = (uint64_t)file.st_size > limit_bytes ? -EFBIG : buffer_append_file(bytes, path, limit_bytes + 1);
    if (status == -EFBIG || bytes->size > limit_bytes)
        return FAIL(error, "cannot read %s: it is larger than %d GiB", path, MAX_FILE_GIB);
    return status == 0 || FAIL(error, "cannot read %s: %s", path, g_strerror(-status));
}

static bool list_path(struct inventory *inventory, const char *path, GError **error) {
    const bool is_folder = g_file_test(path, G_FILE_TEST_IS_DIR);
    CLEANUP(buffer_free) struct buffer bytes = {0};
    if (!is_folder && !read_file(path, &bytes, error))
        return false;
    for (size_t i = 0; !is_folder && i < G_N_ELEMENTS(sources); i++) {
        if (sources[i]->is_file && sources[i]->is_file(bytes.data, bytes.size)) {
            const bool is_listed = sources[i]->list_file(inventory, path, bytes.data, bytes.size, error);
            g_prefix_error(error, "cannot read %s: ", path);
            return is_listed;
        }
    }
    const bool is_part =
        bytes.size >= JOURNAL_MAGIC_BYTES && memcmp(bytes.data, JOURNAL_MAGIC, JOURNAL_MAGIC_BYTES) == 0;
    if (!is_folder && !is_part)
        return refuse_unknown_file(path, error);
    OWNED(recording) recording = recording_open((const char *[]){path, NULL}, error);
    if (recording)
        list_recording(inventory, recording);
    return recording != NULL;
}

struct inventory *inventory_open(const char *path, GError **error) {
    OWNED(inventory) inventory = inventory_new();
    return list_path(inventory, path, error) ? g_steal_pointer(&inventory) : NULL;
}
