#include "jit/map_file.h"

#include "base/macros.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Cutting a torn line off could take another writer's lines with it, so it is turned into blank lines. */
static void blank_out(const struct held_file *map, char *line, size_t written) {
    const off_t end = lseek(map->fd, 0, SEEK_CUR);
    if (end >= (off_t)written && fcntl(map->fd, F_SETFL, 0) == 0) {
        kerntap_file_write_at(map, memset(line, '\n', written), written, end - written);
        fcntl(map->fd, F_SETFL, O_APPEND);
    }
}

/* One write, so that other writers' lines never land inside it. */
static int append(const struct held_file *map, const struct stat *before, char *line, size_t size) {
    const int status = kerntap_file_check_limit(before->st_size + size);
    if (status != 0)
        return status;
    const ssize_t written = TEMP_FAILURE_RETRY(write(map->fd, line, size));
    if (written < 0)
        return -errno;
    if ((size_t)written == size)
        return 0;
    blank_out(map, line, written);
    return -ENOSPC;
}

static int end_last_line(const struct held_file *map, const struct stat *status) {
    char last;
    if (!status->st_size || pread(map->fd, &last, 1, status->st_size - 1) != 1 || last == '\n')
        return 0;
    return append(map, status, (char[]){'\n'}, 1);
}

int kerntap_map_open(struct held_file *map) {
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    struct stat status;
    const int fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
    int result = kerntap_file_hold(map, fd, &status);
    if (result != 0)
        return result;
    const bool is_planted = !S_ISREG(status.st_mode) || status.st_nlink != 1 || status.st_uid != geteuid();
    result = is_planted ? -EPERM : end_last_line(map, &status);
    if (result != 0)
        kerntap_file_release(map);
    return result;
}

int kerntap_map_append(struct held_file *map, const struct kerntap_jit_function *function) {
    struct stat status;
    if (!kerntap_file_is_ours(map, &status)) {
        const int result = kerntap_map_open(map);
        if (result != 0 || fstat(map->fd, &status) != 0)
            return result ?: -errno;
    }
    AUTO_FREE char *line = NULL;
    const int size =
        asprintf(&line, "%" PRIxPTR " %zx %s\n", (uintptr_t)function->address, function->size, function->name);
    if (size < 0) {
        line = NULL;
        return -ENOMEM;
    }
    for (int i = 0; i < size - 1; i++)
        if ((unsigned char)line[i] < ' ')
            line[i] = '?';
    return append(map, &status, line, size);
}
