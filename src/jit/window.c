#include "jit/window.h"

#include "base/macros.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>

enum {
    STAGING_BYTES = 64 << 10
};

static uint8_t *map_shared(int fd, size_t size) {
    uint8_t *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, size, MADV_DONTFORK);
    return memory;
}

/* Its pages are allocated now and can never be taken away, so storing into them cannot fail. */
static bool create_staging_file(struct held_file *file) {
    return kerntap_file_check_limit(STAGING_BYTES) == 0 &&
           kerntap_file_hold(file, memfd_create("kerntap-jit", MFD_CLOEXEC | MFD_ALLOW_SEALING), &(struct stat){0}) ==
               0 &&
           fallocate(file->fd, 0, 0, STAGING_BYTES) == 0 && fcntl(file->fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0;
}

void kerntap_window_open(struct window *window, int fd) {
    *window = (struct window){.end = getpagesize()};
    if (create_staging_file(&window->staging_file) &&
        (window->staging = map_shared(window->staging_file.fd, STAGING_BYTES)))
        window->mapping = map_shared(fd, window->end);
    if (window->mapping)
        fcntl(window->staging_file.fd, F_SETFL, O_NOATIME); /* only for speed */
    else
        kerntap_window_close(window);
}

/* By mremap, because perf may take each new mmap of a dump for one more dump to read. */
void kerntap_window_slide(struct window *window, uint64_t from, uint64_t to) {
    const uint64_t page_mask = getpagesize() - 1, start = from & ~page_mask, end = (to + page_mask) & ~page_mask;
    if (!window->mapping || end <= window->end)
        return;
    uint8_t *moved = mremap(window->mapping, window->end - window->start, end - window->start, MREMAP_MAYMOVE);
    if (moved == MAP_FAILED) {
        kerntap_window_close(window);
        return;
    }
    window->mapping = moved;
    window->end = end;
    if (start > window->start && munmap(moved, start - window->start) == 0) {
        window->mapping += start - window->start;
        window->start = start;
    }
}

uint8_t *kerntap_window_stage(const struct window *window, size_t size) {
    return size + WINDOW_HEAD_BYTES + sizeof(uint64_t) <= STAGING_BYTES ? window->staging : NULL;
}

bool kerntap_window_commit(struct window *window, uint64_t offset, size_t size) {
    /* Getting the token back shows that the program has not reused the descriptor, at no extra system call. */
    const uint64_t token = (uintptr_t)window ^ (++window->pieces << 48);
    uint64_t echo = 0;
    memcpy(mempcpy(window->staging + size, window->staging, WINDOW_HEAD_BYTES), &token, sizeof token);
    uint8_t *target = window->mapping + (offset - window->start);
    const struct iovec parts[] = {
        {target + WINDOW_HEAD_BYTES, size - WINDOW_HEAD_BYTES}, {target, WINDOW_HEAD_BYTES}, {&echo, sizeof echo}};
    const ssize_t count = preadv(window->staging_file.fd, parts, COUNT_OF(parts), WINDOW_HEAD_BYTES);
    return count == (ssize_t)(size + sizeof token) && echo == token;
}

void kerntap_window_close(struct window *window) {
    if (window->mapping)
        munmap(window->mapping, window->end - window->start);
    if (window->staging)
        munmap(window->staging, STAGING_BYTES);
    kerntap_file_release(&window->staging_file);
    *window = (struct window){0};
}
