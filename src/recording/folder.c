#include "recording/folder.h"

#include "base/macros.h"
#include "journal/chunk.h"
#include "journal/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

void folder_free(struct folder *folder) {
    cleanup_close(&folder->lock_fd);
    g_free(folder->name);
    g_free(folder->path);
    g_free(folder);
}

/* Appends the value of the `q{VARIABLE}` at `*next`, and moves to its closing brace. */
static bool expand_variable(GString *name, const char **next, GError **error) {
    const char *end = (*next)[1] == '{' ? strchr(*next, '}') : NULL;
    if (!end)
        return FAIL(error, "%%q in the output name needs a variable in braces, as in %%q{RANK}");
    g_autofree char *variable = g_strndup(*next + 2, end - *next - 2);
    if (!g_getenv(variable))
        return FAIL(error, "the output name uses %%q{%s}, but that variable is not set", variable);
    g_string_append(name, g_getenv(variable));
    *next = end;
    return true;
}

static bool expand_pattern(GString *name, const char *pattern, GError **error) {
    for (const char *next = pattern; *next; next++) {
        if (*next != '%' || *++next == '%')
            g_string_append_c(name, *next);
        else if (*next == 'h')
            g_string_append(name, g_get_host_name());
        else if (*next == 'p')
            g_string_append_printf(name, "%d", getpid());
        else if (*next != 'q')
            return FAIL(error, "the output name '%s' has an unknown %% code; use %%h, %%p, %%q{VARIABLE} or %%%%",
                        pattern);
        else if (!expand_variable(name, &next, error))
            return false;
    }
    while (name->len > 1 && name->str[name->len - 1] == '/')
        g_string_truncate(name, name->len - 1);
    return name->len || FAIL(error, "the output name is empty");
}

static int open_marker(const char *folder) {
    g_autofree char *path = g_build_filename(folder, RECORDING_MARKER, NULL);
    return open(path, O_RDWR | O_CLOEXEC);
}

static bool is_our_file(const char *name, bool among_objects) {
    if (g_str_has_suffix(name, RECORDING_PARTIAL_SUFFIX))
        return among_objects || strstr(name, JOURNAL_SUFFIX ".");
    return among_objects ? strlen(name) == HASH_TEXT_SIZE - 1 : g_str_has_suffix(name, JOURNAL_SUFFIX);
}

/* Lists what is in the folder, children before their parent. Anything that kerntap did not write is an error. */
static bool list_contents(const char *folder, bool among_objects, GPtrArray *paths, GError **error) {
    g_autoptr(GDir) entries = g_dir_open(folder, 0, error);
    if (!entries)
        return false;
    for (const char *name; (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        if (!among_objects && strcmp(name, RECORDING_OBJECTS) == 0 && !g_file_test(path, G_FILE_TEST_IS_SYMLINK)) {
            if (!list_contents(path, true, paths, error))
                return false;
        } else if (!is_our_file(name, among_objects) && strcmp(name, RECORDING_MARKER) != 0) {
            return FAIL(error,
                        "will not replace the recording, because kerntap did not write %s. Move that away, "
                        "or choose another name with -o",
                        path);
        }
        g_ptr_array_add(paths, g_steal_pointer(&path));
    }
    return true;
}

/* Whether the folder is a recording that nobody is writing. */
static bool check_idle_recording(const char *folder, GError **error) {
    AUTO_CLOSE int fd = open_marker(folder);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return FAIL(error, "%s exists and is not a kerntap recording. Choose another name with -o", folder);
    if (fd < 0)
        return FAIL(error, "cannot write to %s: %s", folder, g_strerror(errno));
    if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return FAIL(error, "another kerntap is still writing %s. Choose another name, such as -o run-%%p.ktap", folder);
    return true;
}

static bool is_occupied(const char *path) {
    g_autoptr(GDir) entries = g_dir_open(path, 0, NULL);
    return entries ? g_dir_read_name(entries) != NULL : g_file_test(path, G_FILE_TEST_EXISTS);
}

static bool empty_recording(const char *folder, GError **error) {
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    if (!check_idle_recording(folder, error) || !list_contents(folder, false, paths, error))
        return false;
    POINTERS_FOREACH(paths, const char, path)
        if (remove(path) != 0)
            return FAIL(error, "cannot remove %s: %s", path, g_strerror(errno));
    return true;
}

static bool make_way(const char *name, enum folder_policy policy, GError **error) {
    if (!is_occupied(name))
        return true;
    if (policy == FOLDER_REPLACE)
        return empty_recording(name, error);
    if (!check_idle_recording(name, error))
        return false;
    if (policy == FOLDER_REFUSE)
        return FAIL(error, "the recording %s exists. Add -f to replace it, or choose another name", name);
    g_autofree char *old = g_strconcat(name, ".old", NULL);
    if (is_occupied(old) && !empty_recording(old, error))
        return false;
    return rename(name, old) == 0 || FAIL(error, "cannot rename %s to %s: %s", name, old, g_strerror(errno));
}

struct folder *folder_create(const char *pattern, enum folder_policy policy, GError **error) {
    g_autoptr(GString) name = g_string_new(NULL);
    if (!expand_pattern(name, pattern, error) || !make_way(name->str, policy, error))
        return NULL;
    const int status = folder_ensure(name->str);
    if (status != 0) {
        (void)FAIL(error, "cannot create the recording %s: %s", name->str, g_strerror(-status));
        return NULL;
    }
    struct folder *folder = g_new(struct folder, 1);
    *folder =
        (struct folder){g_strdup(name->str), realpath(name->str, NULL) ?: g_strdup(name->str), open_marker(name->str)};
    flock(folder->lock_fd, LOCK_SH | LOCK_NB); /* a file system without locks only loses that protection */
    return folder;
}
