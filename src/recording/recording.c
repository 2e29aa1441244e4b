#include "recording/recording.h"

#include "journal/file.h"

#include <errno.h>
#include <sys/stat.h>

void recording_free(struct recording *recording) {
    g_ptr_array_unref(recording->parts);
    g_ptr_array_unref(recording->problems);
    g_free(recording);
}

static int compare_paths(const void *left, const void *right) {
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static int compare_parts(const void *left, const void *right) {
    return COMPARE((*(struct part *const *)left)->process.start_ns, (*(struct part *const *)right)->process.start_ns);
}

GPtrArray *recording_list_files(const char *folder, GError **error) {
    g_autoptr(GDir) entries = g_dir_open(folder, 0, error);
    if (!entries)
        return NULL;
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    /* Hidden files are what other systems add when a folder is copied, such as macOS's "._" files. */
    for (const char *name; (name = g_dir_read_name(entries));)
        if (name[0] != '.' && g_str_has_suffix(name, JOURNAL_SUFFIX))
            g_ptr_array_add(paths, g_build_filename(folder, name, NULL));
    g_ptr_array_sort(paths, compare_paths);
    return paths;
}

/* `seen` holds file names, which are unique to a process: a recording named twice, or its copy, counts once. */
static bool add_file(struct recording *recording, GHashTable *seen, const char *path, GError **error) {
    g_autofree char *name = g_path_get_basename(path);
    if (g_hash_table_contains(seen, name))
        return true;
    struct part *part = part_open(path, error);
    if (!part)
        return false;
    g_hash_table_add(seen, g_steal_pointer(&name));
    g_ptr_array_add(recording->parts, part);
    recording->first_ns = MIN(recording->first_ns, part->first_ns);
    recording->last_ns = MAX(recording->last_ns, part->last_ns);
    return true;
}

static bool add_folder(struct recording *recording, GHashTable *seen, const char *folder, GError **error) {
    g_autoptr(GPtrArray) paths = recording_list_files(folder, error);
    if (!paths)
        return false;
    if (!paths->len)
        return FAIL(error, "%s is not a kerntap recording: it holds no %s files", folder, JOURNAL_SUFFIX);
    const unsigned earlier_problems = recording->problems->len;
    POINTERS_FOREACH(paths, const char, path) {
        g_autoptr(GError) problem = NULL;
        if (!add_file(recording, seen, path, &problem))
            g_ptr_array_add(recording->problems, g_strdup(problem->message));
    }
    if (recording->problems->len - earlier_problems == paths->len)
        return FAIL(error, "%s", (char *)recording->problems->pdata[earlier_problems]);
    return true;
}

static bool add_path(struct recording *recording, GHashTable *seen, const char *path, GError **error) {
    struct stat status;
    if (stat(path, &status) != 0)
        return FAIL(error, "cannot open the recording %s: %s. `kerntap record PROGRAM` makes one", path,
                    g_strerror(errno));
    return (S_ISDIR(status.st_mode) ? add_folder : add_file)(recording, seen, path, error);
}

struct recording *recording_open(const char *const *paths, GError **error) {
    OWNED(recording) recording = g_new(struct recording, 1);
    *recording = (struct recording){.parts = g_ptr_array_new_with_free_func((GDestroyNotify)part_free),
                                    .problems = g_ptr_array_new_with_free_func(g_free),
                                    .first_ns = UINT64_MAX};
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (; *paths; paths++)
        if (!add_path(recording, seen, *paths, error))
            return NULL;
    g_ptr_array_sort(recording->parts, compare_parts);
    unsigned index = 0;
    POINTERS_FOREACH(recording->parts, struct part, part)
        part->index = index++;
    recording->first_ns = MIN(recording->first_ns, recording->last_ns);
    return g_steal_pointer(&recording);
}

uint64_t recording_row_count(const struct recording *recording, const struct table *table) {
    uint64_t count = 0;
    POINTERS_FOREACH(recording->parts, const struct part, part)
        count += part_row_count(part, table);
    return count;
}
