#include "jit/held_file.h"

#include "base/macros.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>

int kerntap_file_hold(struct held_file *file, int fd, struct stat *status) {
    if (fd < 0)
        return -errno;
    /* In a program that has closed stdout, the file would otherwise receive what it prints. */
    AUTO_CLOSE int opened = fd;
    const int copy = fstat(opened, status) == 0 ? fcntl(opened, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
    if (copy < 0)
        return -errno;
    *file = (struct held_file){copy, status->st_dev, status->st_ino};
    return 0;
}

bool kerntap_file_is_ours(const struct held_file *file, struct stat *status) {
    return file->fd && fstat(file->fd, status) == 0 && status->st_dev == file->device && status->st_ino == file->inode;
}

void kerntap_file_release(struct held_file *file) {
    if (kerntap_file_is_ours(file, &(struct stat){0}))
        close(file->fd);
    file->fd = 0;
}

int kerntap_file_check_limit(uint64_t size_bytes) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0)
        return -errno;
    return size_bytes > limit.rlim_cur ? -EFBIG : 0;
}

int kerntap_file_write_at(const struct held_file *file, const void *data, size_t size, uint64_t offset) {
    const int status = kerntap_file_check_limit(offset + size);
    for (size_t done = 0; status == 0 && done < size;) {
        const ssize_t count =
            TEMP_FAILURE_RETRY(pwrite(file->fd, (const char *)data + done, size - done, offset + done));
        if (count <= 0)
            return count ? -errno : -ENOSPC;
        done += count;
    }
    return status;
}
