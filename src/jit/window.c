#include "jit/window.h"

#include "base/macros.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>

/* A program may close the staging file's descriptor and reuse its number. So every piece ends where that file does, and
 * a read asks for one byte more: a count that falls exactly one short shows that the file is still ours, at no extra
 * system call. The hole before the staging area, and the stagger, give the file a length that no other one has. */
enum {
    STAGING_OFFSET = 1 << 30,
    STAGING_BYTES = 64 << 10,
    MAX_STAGGER_BYTES = 1024,
    SMALLEST_PAGE_BYTES = 4096
};

static uint8_t *map_shared(int fd, size_t size, off_t offset) {
    uint8_t *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, size, MADV_DONTFORK);
    return memory;
}

/* Its pages are allocated now and can never be taken away, so storing into them cannot fail. */
static bool create_staging_file(struct held_file *file, size_t size) {
    return kerntap_file_check_limit(STAGING_OFFSET + size) == 0 &&
           kerntap_file_hold(file, memfd_create("kerntap-jit", MFD_CLOEXEC | MFD_ALLOW_SEALING), &(struct stat){0}) ==
               0 &&
           fallocate(file->fd, 0, STAGING_OFFSET, size) == 0 && fcntl(file->fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0;
}

void kerntap_window_open(struct window *window, int fd) {
    static unsigned opened;
    *window = (struct window){.staging_size = STAGING_BYTES - 1 - opened++ % MAX_STAGGER_BYTES, .end = getpagesize()};
    if (create_staging_file(&window->staging_file, window->staging_size) &&
        (window->staging = map_shared(window->staging_file.fd, STAGING_BYTES, STAGING_OFFSET)))
        window->mapping = map_shared(fd, window->end, 0);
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

/* SIGKILL can stop a copy only at a page fault, so a piece inside one page goes in whole or not at all. The spare byte
 * counts, because a file that is not ours would fill it. */
static bool is_in_one_page(uint64_t offset, size_t size) {
    return offset % SMALLEST_PAGE_BYTES + size < SMALLEST_PAGE_BYTES;
}

uint8_t *kerntap_window_stage(const struct window *window, uint64_t offset, size_t size) {
    const size_t room = size + (is_in_one_page(offset, size) ? 0 : WINDOW_HEAD_BYTES);
    return room <= window->staging_size ? window->staging + window->staging_size - room : NULL;
}

bool kerntap_window_commit(const struct window *window, uint64_t offset, size_t size) {
    const off_t source = STAGING_OFFSET + window->staging_size - size;
    uint8_t *target = window->mapping + (offset - window->start), spare;
    if (is_in_one_page(offset, size))
        return pread(window->staging_file.fd, target, size + 1, source) == (ssize_t)size;
    uint8_t *piece = kerntap_window_stage(window, offset, size);
    memcpy(piece + size, piece, WINDOW_HEAD_BYTES);
    const struct iovec parts[] = {
        {target + WINDOW_HEAD_BYTES, size - WINDOW_HEAD_BYTES}, {target, WINDOW_HEAD_BYTES}, {&spare, 1}};
    return preadv(window->staging_file.fd, parts, COUNT_OF(parts), source) == (ssize_t)size;
}

void kerntap_window_close(struct window *window) {
    if (window->mapping)
        munmap(window->mapping, window->end - window->start);
    if (window->staging)
        munmap(window->staging, STAGING_BYTES);
    kerntap_file_release(&window->staging_file);
    *window = (struct window){0};
}
