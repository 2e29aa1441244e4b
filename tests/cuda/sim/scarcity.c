/* For LD_PRELOAD: lets SIM_FAIL name the system's functions too, where the collector or the sampler calls them. */
#include "sim.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

static bool is_ours(const void *caller) {
    char thread[16] = "";
    const bool is_in_record = strcmp(program_invocation_short_name, "kerntap") == 0;
    if (is_in_record && (prctl(PR_GET_NAME, thread) != 0 || strcmp(thread, "kerntap-sampler") != 0))
        return false;
    Dl_info object;
    return dladdr(caller, &object) &&
           strcmp(basename(object.dli_fname), is_in_record ? "kerntap" : "libkerntap-cuda.so") == 0;
}

#define WRAP(type, name, parameters, arguments, failure, error, may_fail)                                              \
    type name parameters {                                                                                             \
        static _Atomic unsigned call_count;                                                                            \
        static __typeof__(name) *real;                                                                                 \
        real = real ?: (__typeof__(real))dlsym(RTLD_NEXT, #name);                                                      \
        if (!(may_fail) || !is_ours(__builtin_return_address(0)) || !fault_inject(#name, &call_count))                 \
            return real arguments;                                                                                     \
        errno = error;                                                                                                 \
        return failure;                                                                                                \
    }

/* clang-format off */
WRAP(void *, malloc, (size_t size), (size), NULL, ENOMEM, true)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), NULL, ENOMEM, true)
WRAP(void *, realloc, (void *old, size_t size), (old, size), NULL, ENOMEM, true)
WRAP(char *, strdup, (const char *text), (text), NULL, ENOMEM, true)
WRAP(void *, mmap, (void *at, size_t size, int access, int flags, int fd, off_t offset),
     (at, size, access, flags, fd, offset), MAP_FAILED, ENOMEM, true)
WRAP(int, pthread_create, (pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument),
     (thread, attributes, run, argument), EAGAIN, EAGAIN, true)
WRAP(int, socket, (int domain, int type, int protocol), (domain, type, protocol), -1, EMFILE, true)
WRAP(ssize_t, write, (int fd, const void *data, size_t size), (fd, data, size), -1, ENOSPC, fd != STDERR_FILENO)
/* clang-format on */
