/* For LD_PRELOAD: lets SIM_FAIL name the system's functions too, where the collector or the sampler calls them. */
#include "sim.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

static bool is_ours(const void *caller) {
    Dl_info object;
    char process[16] = "";
    if (!dladdr(caller, &object))
        return false;
    const char *name = basename(object.dli_fname);
    if (strcmp(name, "kerntap") != 0)
        return strcmp(name, "libkerntap-cuda.so") == 0;
    AUTO_CLOSE int fd = open("/proc/self/comm", O_RDONLY);
    return read(fd, process, sizeof process - 1) > 0 && strcmp(process, "kerntap-sampler") == 0;
}

#define WRAP(type, name, parameters, arguments, failure, error)                                                        \
    type name parameters {                                                                                             \
        static _Atomic unsigned call_count;                                                                            \
        static __typeof__(name) *real;                                                                                 \
        real = real ?: dlsym(RTLD_NEXT, #name);                                                                        \
        if (!is_ours(__builtin_return_address(0)) || !fault_inject(#name, &call_count))                                \
            return real arguments;                                                                                     \
        errno = error;                                                                                                 \
        return failure;                                                                                                \
    }

/* clang-format off */
WRAP(void *, malloc, (size_t size), (size), NULL, ENOMEM)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), NULL, ENOMEM)
WRAP(void *, realloc, (void *old, size_t size), (old, size), NULL, ENOMEM)
WRAP(char *, strdup, (const char *text), (text), NULL, ENOMEM)
WRAP(void *, mmap, (void *at, size_t size, int access, int flags, int fd, off_t offset),
     (at, size, access, flags, fd, offset), MAP_FAILED, ENOMEM)
WRAP(int, pthread_create, (pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument),
     (thread, attributes, run, argument), EAGAIN, EAGAIN)
WRAP(int, socket, (int domain, int type, int protocol), (domain, type, protocol), -1, EMFILE)
WRAP(ssize_t, write, (int fd, const void *data, size_t size), (fd, data, size), -1, ENOSPC)
/* clang-format on */
