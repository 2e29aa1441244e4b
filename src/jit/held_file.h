/* A descriptor kept inside a program that may close it and use its number for something else.
 *
 * Zero is a valid closed file. Functions return 0 or a negative errno, and the caller holds the library's lock. Every
 * name shared between this folder's files starts with `kerntap_`, because the static library shows them all. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

struct held_file {
    int fd; /* never a standard stream's, so 0 means closed */
    dev_t device;
    ino_t inode;
};

/* Takes over what `open` has just returned, even a failure, and describes the file in `status`. */
int kerntap_file_hold(struct held_file *file, int fd, struct stat *status);
/* Whether the descriptor still leads to our file, which it then describes in `status`. */
bool kerntap_file_is_ours(const struct held_file *file, struct stat *status);
void kerntap_file_release(struct held_file *file);

/* Gives -EFBIG where growing a file to this size would raise SIGXFSZ. */
int kerntap_file_check_limit(uint64_t size_bytes);
int kerntap_file_write_at(const struct held_file *file, const void *data, size_t size, uint64_t offset);
