#include "cpu/jit_files.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

/* A file's time comes from a clock that only moves with the kernel's tick. */
#define FILE_CLOCK_SLACK_NS (20 * NS_PER_MS)

enum {
    MAX_DUMPS = 256
};

static void jit_file_clear(void *pointer) {
    struct jit_file *file = pointer;
    close(file->fd);
    g_free(file->path);
    g_clear_pointer(&file->growth, g_array_unref);
}

struct jit_files *jit_files_new(const struct jit_files *parent) {
    const struct jit_files files = {.files = g_array_new(false, false, sizeof(struct jit_file)),
                                    .runtimes = parent ? parent->runtimes : 0};
    g_array_set_clear_func(files.files, jit_file_clear);
    return g_memdup2(&files, sizeof files);
}

void jit_files_free(struct jit_files *files) {
    g_array_unref(files->files);
    g_free(files);
}

static struct jit_file *find_file(const struct jit_files *files, const char *path) {
    ARRAY_FOREACH(files->files, struct jit_file, file)
        if (g_str_equal(file->path, path))
            return file;
    return NULL;
}

static bool is_dump_path(const char *path) {
    const char *name = strrchr(path, '/');
    return name && g_str_has_prefix(name, "/jit-") && g_str_has_suffix(name, ".dump");
}

void jit_files_note_mapping(struct cpu_process *process, struct runtimes *runtimes, const char *path,
                            struct journal *journal) {
    struct jit_files *files = process->jit;
    files->runtimes |= runtimes_recognise(runtimes, process->pid, path);
    if (!is_dump_path(path) || files->files->len >= MAX_DUMPS || find_file(files, path))
        return;
    g_autofree char *its_path = g_strdup_printf("/proc/%" PRIu32 "/root%s", process->pid, path);
    int fd = open(its_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0)
        fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0) {
        journal_notice(journal, "Cannot read the jitdump %s: %s. Its functions have no names.", path,
                       g_strerror(errno));
        return;
    }
    g_array_append_val(files->files, ((struct jit_file){JIT_DUMP, g_strdup(path), fd, NULL}));
    runtimes_remove_dump(runtimes, process->pid, &files->runtimes, path);
}

static uint64_t written_at_ns(const struct stat *status) {
    const uint64_t written_ns = (uint64_t)status->st_mtim.tv_sec * NS_PER_S + status->st_mtim.tv_nsec;
    const uint64_t now_ns = clock_recording_ns(), age_ns = now_ns - MIN(now_ns, written_ns);
    const uint64_t monotonic_ns = clock_monotonic_ns();
    return monotonic_ns - MIN(monotonic_ns, age_ns);
}

/* Anyone can write to /tmp, and an earlier process may have had the same pid. */
static struct jit_file *open_map(struct cpu_process *process, const char *path) {
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) || (geteuid() && status.st_uid != geteuid()) ||
        written_at_ns(&status) + FILE_CLOCK_SLACK_NS < process->start_ns) {
        cleanup_close(&fd);
        return NULL;
    }
    const struct jit_file map = {JIT_MAP, g_strdup(path), fd, g_array_new(false, false, sizeof(struct map_growth))};
    g_array_append_val(process->jit->files, map);
    return find_file(process->jit, path);
}

bool jit_files_watch_map(struct cpu_process *process) {
    char path[32];
    g_snprintf(path, sizeof path, "/tmp/perf-%" PRIu32 ".map", process->pid);
    struct jit_file *map = find_file(process->jit, path) ?: open_map(process, path);
    struct stat status;
    if (!map || fstat(map->fd, &status) != 0)
        return false;
    const struct map_growth now = {written_at_ns(&status), status.st_size};
    const uint64_t known_bytes =
        map->growth->len ? g_array_index(map->growth, struct map_growth, map->growth->len - 1).size_bytes : 0;
    if (now.size_bytes < known_bytes) /* it was written afresh */
        g_array_set_size(map->growth, 0);
    if (now.size_bytes != known_bytes)
        g_array_append_val(map->growth, now);
    return now.size_bytes != known_bytes;
}

void jit_files_clear_up(struct cpu_process *process, struct runtimes *runtimes) {
    ARRAY_FOREACH(process->jit->files, const struct jit_file, file)
        if (file->kind == JIT_MAP && process->jit->runtimes)
            unlink(file->path);
    runtimes_end_process(runtimes, process->pid, process->jit->runtimes);
}
