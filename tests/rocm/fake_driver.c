/* A fake of /dev/kfd, preloaded under the real ROCr. $FAKE_KFD_TOPOLOGY names the folder that stands for /sys. */
#include "base/clock.h"
#include "base/macros.h"
#include "rocm/fake_gpu.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libdrm/amdgpu.h>
#include <limits.h>
#include <linux/kfd_ioctl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

enum {
    MAX_EVENTS = 4096,
    IOCTL_RUNTIME_ENABLE = 0x25, /* newer than Linux 6.1's header */
    FAKE_FILE_BYTES = 4242       /* by which our descriptors are known, also when duplicated */
};

uint64_t fake_now_ns(void) {
    return clock_read_ns(CLOCK_BOOTTIME);
}

void fake_log(const char *format, ...) {
    const char *path = getenv("FAKE_KFD_LOG");
    AUTO_CLOSE int fd = path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666) : -1;
    va_list arguments;
    va_start(arguments, format);
    if (fd >= 0)
        vdprintf(fd, format, arguments);
    va_end(arguments);
}

/* Files */

static const char *redirect(const char *path, char buffer[PATH_MAX]) {
    static const char topology[] = "/sys/devices/virtual/kfd/kfd/topology";
    if (strncmp(path, topology, strlen(topology)) != 0)
        return path;
    snprintf(buffer, PATH_MAX, "%s%s", getenv("FAKE_KFD_TOPOLOGY") ?: "", path + strlen(topology));
    return buffer;
}

EXPORT FILE *fopen(const char *path, const char *mode) {
    return NEXT(fopen)(redirect(path, (char[PATH_MAX]){0}), mode);
}

EXPORT DIR *opendir(const char *path) {
    return NEXT(opendir)(redirect(path, (char[PATH_MAX]){0}));
}

static int open_device(void) {
    const int fd = memfd_create("fake-kfd", MFD_CLOEXEC);
    return ftruncate(fd, FAKE_FILE_BYTES) == 0 ? fd : -1;
}

static bool is_device(int fd) {
    struct stat file;
    return fd >= 0 && fstat(fd, &file) == 0 && file.st_nlink == 0 && file.st_size == FAKE_FILE_BYTES;
}

EXPORT int open(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    const int mode = va_arg(arguments, int);
    va_end(arguments);
    if (strcmp(path, "/dev/kfd") == 0 || strncmp(path, "/dev/dri/renderD", strlen("/dev/dri/renderD")) == 0)
        return open_device();
    return NEXT(open)(path, flags, mode);
}

/* The GPU's memory is ordinary memory. */
EXPORT void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    if (is_device(fd))
        return NEXT(mmap)(address, size, PROT_READ | PROT_WRITE,
                          (flags & MAP_FIXED) | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return NEXT(mmap)(address, size, protection, flags, fd, offset);
}

/* libdrm */

EXPORT int drmOpenRender(UNUSED int minor) {
    return open_device();
}

EXPORT int amdgpu_device_initialize(int fd, uint32_t *major, uint32_t *minor, amdgpu_device_handle *device) {
    *major = 3;
    *minor = 57;
    *device = (amdgpu_device_handle)(intptr_t)fcntl(fd, F_DUPFD_CLOEXEC, 3);
    return 0;
}

EXPORT int amdgpu_device_deinitialize(UNUSED amdgpu_device_handle device) {
    return 0;
}

EXPORT int amdgpu_device_get_fd(amdgpu_device_handle device) {
    return (int)(intptr_t)device;
}

EXPORT const char *amdgpu_get_marketing_name(UNUSED amdgpu_device_handle device) {
    return "Fake GPU";
}

EXPORT int amdgpu_query_gpu_info(UNUSED amdgpu_device_handle device, struct amdgpu_gpu_info *info) {
    *info = (struct amdgpu_gpu_info){.gpu_counter_freq = NS_PER_MS / FAKE_NS_PER_TICK, .family_id = 141};
    return 0;
}

/* Events */

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_taken[MAX_EVENTS], has_fired[MAX_EVENTS];
} events = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static void set_event(unsigned id, bool *field, bool value) {
    pthread_mutex_lock(&events.lock);
    field[id % MAX_EVENTS] = value;
    pthread_cond_broadcast(&events.changed);
    pthread_mutex_unlock(&events.lock);
}

void fake_event_fire(unsigned id) {
    set_event(id, events.has_fired, true);
}

static int create_event(struct kfd_ioctl_create_event_args *arguments) {
    pthread_mutex_lock(&events.lock);
    unsigned id = 1;
    while (id < MAX_EVENTS && events.is_taken[id])
        id++;
    events.is_taken[id % MAX_EVENTS] = true;
    events.has_fired[id % MAX_EVENTS] = false;
    pthread_mutex_unlock(&events.lock);
    arguments->event_id = arguments->event_trigger_data = arguments->event_slot_index = id;
    arguments->event_page_offset = 4096;
    return id < MAX_EVENTS ? 0 : -ENOSPC;
}

static int wait_events(struct kfd_ioctl_wait_events_args *arguments) {
    const struct kfd_event_data *wanted = (const void *)(uintptr_t)arguments->events_ptr;
    const unsigned timeout_ms = arguments->timeout < 20 ? arguments->timeout : 20; /* ROCr asks again */
    const struct timespec deadline = clock_timespec(clock_recording_ns() + timeout_ms * NS_PER_MS);
    bool has_fired = false;
    pthread_mutex_lock(&events.lock);
    do {
        for (unsigned i = 0; i < arguments->num_events; i++) {
            has_fired |= events.has_fired[wanted[i].event_id % MAX_EVENTS];
            events.has_fired[wanted[i].event_id % MAX_EVENTS] = false;
        }
    } while (!has_fired && pthread_cond_timedwait(&events.changed, &events.lock, &deadline) == 0);
    pthread_mutex_unlock(&events.lock);
    arguments->wait_result = has_fired ? KFD_IOC_WAIT_RESULT_COMPLETE : KFD_IOC_WAIT_RESULT_TIMEOUT;
    return 0;
}

/* Requests */

static int get_apertures(struct kfd_ioctl_get_process_apertures_new_args *arguments) {
    struct kfd_process_device_apertures *apertures = (void *)(uintptr_t)arguments->kfd_process_device_apertures_ptr;
    arguments->num_of_nodes = FAKE_GPU_COUNT;
    for (unsigned i = 0; apertures && i < FAKE_GPU_COUNT; i++)
        apertures[i] = (struct kfd_process_device_apertures){.lds_base = 1ULL << 48,
                                                             .lds_limit = (1ULL << 48) + UINT32_MAX,
                                                             .scratch_base = 2ULL << 48,
                                                             .scratch_limit = (2ULL << 48) + UINT32_MAX,
                                                             .gpuvm_base = 0x10000,
                                                             .gpuvm_limit = (1ULL << 47) - 1,
                                                             .gpu_id = FAKE_FIRST_GPU_ID + i};
    return 0;
}

static int get_clocks(struct kfd_ioctl_get_clock_counters_args *arguments) {
    arguments->gpu_clock_counter = fake_now_ns() / FAKE_NS_PER_TICK;
    arguments->cpu_clock_counter = arguments->system_clock_counter = arguments->gpu_clock_counter * FAKE_NS_PER_TICK;
    arguments->system_clock_freq = NS_PER_S;
    return 0;
}

/* The program's own memory, pinned, has other addresses on the GPU. A pin lasts one copy, so the latest few do. */
static struct {
    pthread_mutex_t lock;
    unsigned count;
    struct pin {
        uint64_t gpu_address, cpu_address, size;
    } latest[16];
} pins = {.lock = PTHREAD_MUTEX_INITIALIZER};

void *fake_cpu_address(uint64_t gpu_address) {
    uint64_t address = gpu_address;
    pthread_mutex_lock(&pins.lock);
    for (size_t i = 0; i < COUNT_OF(pins.latest); i++)
        if (gpu_address - pins.latest[i].gpu_address < pins.latest[i].size)
            address = gpu_address - pins.latest[i].gpu_address + pins.latest[i].cpu_address;
    pthread_mutex_unlock(&pins.lock);
    return (void *)(uintptr_t)address;
}

static int allocate(struct kfd_ioctl_alloc_memory_of_gpu_args *arguments) {
    if (arguments->flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM && arguments->size > 1ULL << 30)
        return -ENOMEM;
    arguments->handle = arguments->va_addr;
    if (!(arguments->flags & KFD_IOC_ALLOC_MEM_FLAGS_USERPTR)) {
        arguments->mmap_offset = 4096;
    } else if (arguments->mmap_offset != arguments->va_addr) {
        pthread_mutex_lock(&pins.lock);
        pins.latest[pins.count++ % COUNT_OF(pins.latest)] =
            (struct pin){arguments->va_addr, arguments->mmap_offset, arguments->size};
        pthread_mutex_unlock(&pins.lock);
    }
    return 0;
}

static int release(const struct kfd_ioctl_free_memory_of_gpu_args *arguments) {
    pthread_mutex_lock(&pins.lock);
    for (size_t i = 0; i < COUNT_OF(pins.latest); i++)
        if (pins.latest[i].gpu_address == arguments->handle)
            pins.latest[i].size = 0;
    pthread_mutex_unlock(&pins.lock);
    return 0;
}

static int serve(unsigned request, void *data) {
#define REQUEST(name) _IOC_NR(AMDKFD_IOC_##name)
#define ARGUMENTS(name) ((struct kfd_ioctl_##name##_args *)data)
    switch (request) {
    case REQUEST(GET_VERSION):
        *ARGUMENTS(get_version) = (struct kfd_ioctl_get_version_args){1, 11};
        return 0;
    case REQUEST(GET_PROCESS_APERTURES_NEW):
        return get_apertures(data);
    case REQUEST(GET_CLOCK_COUNTERS):
        return get_clocks(data);
    case REQUEST(ALLOC_MEMORY_OF_GPU):
        return allocate(data);
    case REQUEST(FREE_MEMORY_OF_GPU):
        return release(data);
    case REQUEST(MAP_MEMORY_TO_GPU):
    case REQUEST(UNMAP_MEMORY_FROM_GPU):
        ARGUMENTS(map_memory_to_gpu)->n_success = ARGUMENTS(map_memory_to_gpu)->n_devices;
        return 0;
    case REQUEST(SET_XNACK_MODE):
        ARGUMENTS(set_xnack_mode)->xnack_enabled = 0;
        return 0;
    case REQUEST(CREATE_EVENT):
        return create_event(data);
    case REQUEST(DESTROY_EVENT):
        set_event(ARGUMENTS(destroy_event)->event_id, events.is_taken, false);
        return 0;
    case REQUEST(SET_EVENT):
    case REQUEST(RESET_EVENT):
        set_event(ARGUMENTS(set_event)->event_id, events.has_fired, request == REQUEST(SET_EVENT));
        return 0;
    case REQUEST(WAIT_EVENTS):
        return wait_events(data);
    case REQUEST(CREATE_QUEUE):
        return fake_queue_create(data);
    case REQUEST(DESTROY_QUEUE):
        fake_queue_destroy(ARGUMENTS(destroy_queue)->queue_id);
        return 0;
    case REQUEST(UPDATE_QUEUE):
        fake_log("q%u priority %u\n", ARGUMENTS(update_queue)->queue_id, ARGUMENTS(update_queue)->queue_priority);
        return 0;
    case REQUEST(SET_CU_MASK):
        fake_log("q%u units 0x%x\n", ARGUMENTS(set_cu_mask)->queue_id,
                 *(const uint32_t *)(uintptr_t)ARGUMENTS(set_cu_mask)->cu_mask_ptr);
        return 0;
    case REQUEST(ACQUIRE_VM):
    case REQUEST(ALLOC_QUEUE_GWS):
    case REQUEST(GET_TILE_CONFIG):
    case REQUEST(SET_MEMORY_POLICY):
    case REQUEST(SET_SCRATCH_BACKING_VA):
    case REQUEST(SET_TRAP_HANDLER):
    case IOCTL_RUNTIME_ENABLE:
        return 0;
    default:
        return -EINVAL;
    }
}

EXPORT int ioctl(int fd, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    void *data = va_arg(arguments, void *);
    va_end(arguments);
    if (_IOC_TYPE(request) != AMDKFD_IOCTL_BASE || !is_device(fd))
        return NEXT(ioctl)(fd, request, data);
    const int status = serve(_IOC_NR(request), data);
    errno = status ? -status : errno;
    return status ? -1 : 0;
}
