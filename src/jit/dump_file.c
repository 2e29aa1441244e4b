#include "jit/dump_file.h"

#include "base/macros.h"
#include "jit/records.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <time.h>

enum {
    MIN_GROWTH_BYTES = 4 << 10,
    MAX_GROWTH_BYTES = 256 << 10
};

_Static_assert((int)RECORD_FILLER_BYTES == (int)WINDOW_HEAD_BYTES, "one step must replace the filler's whole header");

static const char *variable(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

int kerntap_dump_find_root(char root[PATH_MAX]) {
    const char *chosen = variable("JITDUMPDIR"), *base = chosen ?: variable("HOME") ?: ".";
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/.debug/jit/", base) >= (int)sizeof path)
        return -ENAMETOOLONG;
    /* A folder that was asked for is created, but a home is not. */
    for (char *slash = path + (chosen ? 0 : strlen(base)); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (access(path, F_OK) != 0 && mkdir(path, 0700) != 0 && errno != EEXIST)
            return -errno;
        *slash = '/';
    }
    return realpath(path, root) ? 0 : -errno;
}

/* Today in UTC, as YYYYMMDD. gmtime takes a lock, which in a child of fork may be held for ever. */
static int date_number(void) {
    int day = (int)(time(NULL) / 86400), year = 1970, month = 0;
    for (;;) {
        const bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        const int days = (int[]){31, 28 + is_leap, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}[month];
        if (day < days)
            return year * 10000 + (month + 1) * 100 + day + 1;
        day -= days;
        month = (month + 1) % 12;
        year += month == 0;
    }
}

static int create_folder(char folder[PATH_MAX], const char *root) {
    if (snprintf(folder, PATH_MAX, "%s/kerntap-jit-%d-XXXXXX", root, date_number()) >= PATH_MAX)
        return -ENAMETOOLONG;
    return mkdtemp(folder) ? 0 : -errno;
}

/* Profilers learn a dump's path by seeing it mapped as executable. */
static int map_marker(struct dump_file *dump) {
    void *marker = mmap(NULL, getpagesize(), PROT_READ | PROT_EXEC, MAP_PRIVATE, dump->file.fd, 0);
    if (marker == MAP_FAILED)
        return -errno;
    madvise(marker, getpagesize(), MADV_DONTFORK);
    dump->marker = marker;
    return 0;
}

static int start_file(struct dump_file *dump, const char *folder, uint64_t time, bool uses_tsc) {
    if (snprintf(dump->path, sizeof dump->path, "%s/jit-%d.dump", folder, getpid()) >= (int)sizeof dump->path)
        return -ENAMETOOLONG;
    uint8_t start[JITDUMP_HEADER_SIZE + RECORD_FILLER_BYTES];
    kerntap_record_filler(kerntap_record_header(start, getpid(), time, uses_tsc), RECORD_FILLER_BYTES, time);
    dump->end = JITDUMP_HEADER_SIZE;
    dump->capacity = sizeof start;
    const int fd = open(dump->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    const int status = kerntap_file_hold(&dump->file, fd, &(struct stat){0})
                           ?: kerntap_file_write_at(&dump->file, start, sizeof start, 0) ?: map_marker(dump);
    if (status != 0) {
        kerntap_file_release(&dump->file);
        unlink(dump->path);
    }
    return status;
}

int kerntap_dump_create(struct dump_file *dump, const char *root, uint64_t time, bool uses_tsc) {
    char folder[PATH_MAX];
    int status = create_folder(folder, root);
    if (status == 0 && (status = start_file(dump, folder, time, uses_tsc)) != 0)
        rmdir(folder);
    if (status == 0)
        kerntap_window_open(&dump->window, dump->file.fd);
    return status;
}

/* Opens the file again if the program has closed it. -ESTALE means that it was cut or replaced from outside. */
static int check_file(struct dump_file *dump) {
    struct stat status;
    if (!kerntap_file_is_ours(&dump->file, &status)) {
        struct held_file again;
        const int fd = open(dump->path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        const int result = kerntap_file_hold(&again, fd, &status);
        if (result != 0)
            return result;
        if (again.device != dump->file.device || again.inode != dump->file.inode) {
            kerntap_file_release(&again);
            return -ESTALE;
        }
        dump->file = again;
    }
    return (uint64_t)status.st_size < dump->capacity ? -ESTALE : 0;
}

/* Written zeros claim disk space as fallocate does, and also spare the window a page fault for each page. */
static int extend(struct dump_file *dump, uint64_t capacity) {
    static uint8_t zeros[MAX_GROWTH_BYTES];
    int status = kerntap_file_check_limit(capacity);
    for (uint64_t offset = dump->capacity; status == 0 && offset < capacity; offset += sizeof zeros)
        status = kerntap_file_write_at(&dump->file, zeros, MIN(sizeof zeros, capacity - offset), offset);
    if (status == 0)
        dump->capacity = capacity;
    else if (ftruncate(dump->file.fd, dump->capacity) != 0)
        return -errno;
    return status;
}

static int reserve(struct dump_file *dump, uint64_t needed) {
    if (needed <= dump->capacity)
        return 0;
    uint64_t step = MIN_GROWTH_BYTES;
    while (step < needed && step < MAX_GROWTH_BYTES)
        step *= 2;
    int status = check_file(dump);
    if (status == 0 && extend(dump, (needed + step - 1) / step * step) != 0)
        status = extend(dump, needed); /* the last space on the disk is used too */
    kerntap_window_slide(&dump->window, dump->end, dump->capacity);
    return status;
}

static int write_piece(struct dump_file *dump, const uint8_t *piece, size_t size) {
    const size_t head = WINDOW_HEAD_BYTES;
    return check_file(dump)
               ?: kerntap_file_write_at(&dump->file, piece + head, size - head, dump->end + head)
               ?: kerntap_file_write_at(&dump->file, piece, head, dump->end);
}

int kerntap_dump_append(struct dump_file *dump, uint64_t time, size_t size, record_encoder *encode,
                        const void *context) {
    const size_t piece_size = size + RECORD_FILLER_BYTES;
    int status = reserve(dump, dump->end + piece_size);
    if (status != 0)
        return status;
    uint8_t *staged = kerntap_window_stage(&dump->window, dump->end, piece_size);
    AUTO_FREE uint8_t *allocated = staged ? NULL : malloc(piece_size);
    uint8_t *piece = staged ?: allocated;
    if (!piece)
        return -ENOMEM;
    encode(piece, context);
    kerntap_record_filler(piece + size, dump->capacity - dump->end - size, time);
    if (!staged || !kerntap_window_commit(&dump->window, dump->end, piece_size)) {
        status = write_piece(dump, piece, piece_size);
        if (staged)
            kerntap_window_close(&dump->window);
    }
    if (status == 0)
        dump->end += size;
    return status;
}

int kerntap_dump_close(struct dump_file *dump, uint64_t time) {
    if (!dump->marker)
        return 0;
    kerntap_window_close(&dump->window);
    uint8_t record[JITDUMP_PREFIX_SIZE];
    kerntap_record_close(record, time);
    int status = check_file(dump) ?: kerntap_file_write_at(&dump->file, record, sizeof record, dump->end);
    if (status == 0 && ftruncate(dump->file.fd, dump->end + sizeof record) != 0)
        status = -errno;
    munmap(dump->marker, getpagesize());
    kerntap_file_release(&dump->file);
    dump->marker = NULL;
    return status;
}

void kerntap_dump_disown(struct dump_file *dump) {
    kerntap_file_release(&dump->file);
    kerntap_file_release(&dump->window.staging_file);
    *dump = (struct dump_file){0};
}
