#include "recording/folder.h"

#include "base/macros.h"
#include "journal/chunk.h"
#include "journal/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

/* The bytes of the marker that are locked. These are fcntl locks, which cluster file systems keep across hosts. */
enum marker_lock {
    LOCK_DOOR,   /* alone, while deciding to join, replace or leave */
    LOCK_WRITERS /* shared, while recording */
};

/* What a process wants of a folder. */
struct claim {
    const char *name;
    enum folder_policy policy;
    char *job, *seat; /* lines of the marker; NULL outside a job */
};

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
    if (strcmp(name->str, "-") == 0)
        return FAIL(error, "a recording is a folder, so it cannot go to stdout. Give -o a name");
    return name->len || FAIL(error, "the output name is empty");
}

static int open_marker(const char *folder) {
    g_autofree char *path = g_build_filename(folder, RECORDING_MARKER, NULL);
    return open(path, O_RDWR | O_APPEND | O_CLOEXEC | O_NOFOLLOW);
}

static bool is_our_file(const char *name, bool among_objects) {
    if (g_str_has_suffix(name, RECORDING_PARTIAL_SUFFIX))
        return among_objects || strstr(name, JOURNAL_SUFFIX ".");
    return among_objects ? strlen(name) == HASH_TEXT_SIZE - 1 : g_str_has_suffix(name, JOURNAL_SUFFIX);
}

/* Lists all but the marker, children before their parent. Anything that kerntap did not write is an error. */
static bool list_contents(const char *folder, bool among_objects, GPtrArray *paths, GError **error) {
    g_autoptr(GDir) entries = g_dir_open(folder, 0, error);
    if (!entries)
        return false;
    for (const char *name; (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        if (!among_objects && strcmp(name, RECORDING_OBJECTS) == 0 && !g_file_test(path, G_FILE_TEST_IS_SYMLINK)) {
            if (!list_contents(path, true, paths, error))
                return false;
        } else if (!among_objects && strcmp(name, RECORDING_MARKER) == 0) {
            continue;
        } else if (!is_our_file(name, among_objects)) {
            return FAIL(error,
                        "will not replace the recording, because kerntap did not write %s. Move that away, "
                        "or choose another name with -o",
                        path);
        }
        g_ptr_array_add(paths, g_steal_pointer(&path));
    }
    return true;
}

static bool set_lock(int fd, enum marker_lock byte, short type) {
    struct flock lock = {.l_type = type, .l_start = byte, .l_len = 1};
    return TEMP_FAILURE_RETRY(fcntl(fd, F_SETLKW, &lock)) == 0;
}

static bool has_other_writers(int fd) {
    struct flock lock = {.l_type = F_WRLCK, .l_start = LOCK_WRITERS, .l_len = 1};
    return fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static bool check_idle(const char *folder, int fd, GError **error) {
    return !has_other_writers(fd) ||
           FAIL(error, "another kerntap is still writing %s. Choose another name, such as -o run-%%p.ktap", folder);
}

static bool fail_to_open(const char *folder, int cause, GError **error) {
    if (cause == ENOTEMPTY || (cause == ENOTDIR && g_file_test(folder, G_FILE_TEST_EXISTS)))
        return FAIL(error, "%s exists and is not a kerntap recording. Choose another name with -o", folder);
    return FAIL(error, "cannot write the recording %s: %s", folder, g_strerror(cause));
}

static bool empty_recording(const char *folder, GError **error) {
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    if (!list_contents(folder, false, paths, error))
        return false;
    POINTERS_FOREACH(paths, const char, path)
        if (remove(path) != 0)
            return FAIL(error, "cannot remove %s: %s", path, g_strerror(errno));
    return true;
}

/* Leaves nothing, or an empty folder, which a rename may replace. */
static bool remove_old(const char *old, GError **error) {
    if (!g_file_test(old, G_FILE_TEST_EXISTS))
        return true;
    const int status = folder_ensure(old);
    AUTO_CLOSE int fd = status == 0 ? open_marker(old) : -1;
    if (fd < 0)
        return fail_to_open(old, status ? -status : errno, error);
    g_autofree char *marker = g_build_filename(old, RECORDING_MARKER, NULL);
    return check_idle(old, fd, error) && empty_recording(old, error) &&
           (unlink(marker) == 0 || FAIL(error, "cannot remove %s: %s", marker, g_strerror(errno)));
}

static bool make_way(const struct claim *claim, int fd, GError **error) {
    const char *name = claim->name;
    if (!check_idle(name, fd, error))
        return false;
    if (claim->policy == FOLDER_REFUSE)
        return FAIL(error, "the recording %s exists. Add -f to replace it, or choose another name", name);
    if (claim->policy == FOLDER_REPLACE)
        return empty_recording(name, error) && (ftruncate(fd, 0) == 0 || fail_to_open(name, errno, error));
    g_autofree char *old = g_strconcat(name, ".old", NULL);
    return remove_old(old, error) &&
           (rename(name, old) == 0 || FAIL(error, "cannot rename %s to %s: %s", name, old, g_strerror(errno)));
}

static bool holds_only_marker(const char *folder) {
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    return entries && g_dir_read_name(entries) && !g_dir_read_name(entries);
}

/* The marker's text, or NULL when the folder was renamed while we waited for the lock. */
static char *read_marker(const char *folder, int fd) {
    g_autofree char *path = g_build_filename(folder, RECORDING_MARKER, NULL);
    struct stat held, named;
    if (fstat(fd, &held) != 0 || stat(path, &named) != 0 || held.st_ino != named.st_ino)
        return NULL;
    const size_t size = MIN(held.st_size, (off_t)LAUNCHER_MAX_RANKS * 32);
    char *text = g_malloc0(size + 1);
    (void)!pread(fd, text, size, 0);
    return text;
}

static bool take_seat(const struct claim *claim, int fd, bool is_first, GError **error) {
    if (claim->job && dprintf(fd, "%s%s", is_first ? claim->job : "", claim->seat) < 0)
        return fail_to_open(claim->name, errno, error);
    set_lock(fd, LOCK_WRITERS, F_RDLCK);
    set_lock(fd, LOCK_DOOR, F_UNLCK);
    return true;
}

static int take_fd(int *owner) {
    const int fd = *owner;
    *owner = -1;
    return fd;
}

/* Leaves `*result` alone when the folder has changed, and must be looked at again. */
static bool try_claim(const struct claim *claim, int *result, GError **error) {
    const int status = folder_ensure(claim->name);
    AUTO_CLOSE int fd = status == 0 ? open_marker(claim->name) : -1;
    if (fd < 0)
        return fail_to_open(claim->name, status ? -status : errno, error);
    /* Alone, a file system without locks only costs the protection from another `record`. */
    if (!set_lock(fd, LOCK_DOOR, F_WRLCK) && claim->job)
        return FAIL(error, "ranks cannot share %s, because locking failed: %s. Give each its own, as in -o %s",
                    claim->name, g_strerror(errno), "run-%h-%p.ktap");
    g_autofree char *text = read_marker(claim->name, fd);
    if (!text)
        return true;
    const bool is_new = holds_only_marker(claim->name) && !*text && !has_other_writers(fd);
    /* A seat that is taken shows an earlier job with the same id. */
    if (!is_new && !(claim->job && g_str_has_prefix(text, claim->job) && !strstr(text, claim->seat)))
        return make_way(claim, fd, error);
    if (!take_seat(claim, fd, is_new, error))
        return false;
    *result = take_fd(&fd);
    return true;
}

/* Another process may rename the folder between any two steps before the lock, so a failure is believed only when it
 * comes again. */
static int claim_folder(const struct claim *claim, GError **error) {
    enum {
        MAX_FAILURES = 3,
        MAX_TRIES = 100
    };
    int fd = -1;
    for (unsigned tries = 0, failures = 0; fd < 0 && failures < MAX_FAILURES; tries++) {
        g_clear_error(error);
        failures += tries < MAX_TRIES ? !try_claim(claim, &fd, error) : !fail_to_open(claim->name, EBUSY, error);
    }
    return fd;
}

struct folder *folder_join(const char *pattern, enum folder_policy policy, struct job_place place, GError **error) {
    g_autoptr(GString) name = g_string_new(NULL);
    if (!expand_pattern(name, pattern, error))
        return NULL;
    g_autofree char *job = NULL, *seat = NULL;
    if (place.rank_count > 1) {
        job = g_strdup_printf("job %s %s %s of %" PRIu64 "\n", place.launcher, place.ids[0], place.ids[1],
                              place.rank_count);
        seat = g_strdup_printf("rank %s%s%s\n", place.rank, *place.attempt ? " attempt " : "", place.attempt);
    }
    const int fd = claim_folder(&(struct claim){name->str, policy, job, seat}, error);
    if (fd < 0)
        return NULL;
    struct folder *folder = g_new(struct folder, 1);
    *folder = (struct folder){g_strdup(name->str), realpath(name->str, NULL) ?: g_strdup(name->str), fd};
    return folder;
}

struct folder *folder_create(const char *pattern, enum folder_policy policy, GError **error) {
    return folder_join(pattern, policy, (struct job_place){0}, error);
}

bool folder_leave(const struct folder *folder) {
    set_lock(folder->lock_fd, LOCK_DOOR, F_WRLCK);
    const bool is_last = !has_other_writers(folder->lock_fd);
    if (!is_last) /* the last one goes on to read the recording, and keeps it from being replaced meanwhile */
        set_lock(folder->lock_fd, LOCK_WRITERS, F_UNLCK);
    set_lock(folder->lock_fd, LOCK_DOOR, F_UNLCK);
    return is_last;
}

bool folder_owns_file(const char *path) {
    g_autofree char *name = g_path_get_basename(path), *parent = g_path_get_dirname(path);
    g_autofree char *parent_name = g_path_get_basename(parent);
    g_autofree char *marker_above = g_build_filename(parent, "..", RECORDING_MARKER, NULL);
    return strcmp(name, RECORDING_MARKER) == 0 || is_our_file(name, false) ||
           (strcmp(parent_name, RECORDING_OBJECTS) == 0 && g_file_test(marker_above, G_FILE_TEST_EXISTS));
}
