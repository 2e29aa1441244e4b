/* The fake driver's packet processors: a thread for each queue, which takes one packet at a time.
 *
 * It logs each as "qQUEUE KIND", with "waits" for the barrier bit, "depends" for a barrier's signals, and the kind of
 * its completion signal: "interrupt", as programs make them, or "polled". */
#include "base/clock.h"
#include "base/macros.h"
#include "rocm/fake_gpu.h"
#include "rocm/hsa_tools.h"

#include <errno.h>
#include <hsa/amd_hsa_queue.h>
#include <inttypes.h>
#include <linux/kfd_ioctl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_QUEUES = 1024
};

static struct queue {
    union packet *ring;
    uint64_t size;
    amd_queue_t *control;
    unsigned gpu;
    atomic_bool is_stopping;
    pthread_t thread;
} queues[MAX_QUEUES];

static _Atomic(struct fake_trace *) traces[FAKE_GPU_COUNT];

static void rest(void) {
    nanosleep(&(struct timespec){.tv_nsec = 10 * NS_PER_US}, NULL);
}

/* ROCr copies memory with kernels of its own. Their arguments are pairs of a source and a destination address, for the
 * start of each phase and for the end: five pairs when aligned, and else three. */
static void run_copy(const uint64_t *addresses) {
    const uint64_t distance = addresses[1] - addresses[0];
    if (addresses[3] - addresses[2] != distance || addresses[5] - addresses[4] != distance)
        return;
    const uint64_t end = distance % 4 == 0 ? addresses[8] : addresses[4];
    memcpy(fake_cpu_address(addresses[1]), fake_cpu_address(addresses[0]), end - addresses[0]);
}

static const char *run_dispatch(const struct queue *queue, const union packet *packet, uint64_t *duration_ns) {
    const uint32_t *descriptor = (const void *)(uintptr_t)packet->dispatch.kernel_object;
    const struct fake_arguments *arguments = packet->dispatch.kernarg_address;
    const bool is_runtimes = descriptor[2] == 0 && descriptor[4] == 256; /* an older layout, with the code behind it */
    if (arguments && is_runtimes)
        run_copy((const void *)arguments);
    if (is_runtimes)
        return "copy";
    const bool is_ours = arguments && arguments->magic == FAKE_MAGIC;
    *duration_ns = is_ours ? arguments->duration_ns : NS_PER_US;
    while (is_ours && arguments->gate && !*arguments->gate && !queue->is_stopping)
        rest();
    struct fake_trace *trace = traces[queue->gpu];
    if (trace && trace->size + 64 < trace->capacity)
        trace->size += sprintf(trace->bytes + trace->size, "kernel of %" PRIu64 " ns\n", *duration_ns);
    return "kernel";
}

static const char *run_command(const struct queue *queue, const struct fake_command *command) {
    if (command->magic != FAKE_MAGIC)
        return "vendor";
    const struct fake_trace *previous = atomic_exchange(&traces[queue->gpu], command->starts ? command->trace : NULL);
    command->trace->is_stopped = !command->starts;
    if (previous != (command->starts ? NULL : command->trace))
        return "collision";
    return command->starts ? "start" : "stop";
}

static const char *run_barrier(const struct queue *queue, const hsa_barrier_and_packet_t *barrier) {
    for (size_t i = 0; i < COUNT_OF(barrier->dep_signal); i++) {
        const amd_signal_t *signal = (const void *)(uintptr_t)barrier->dep_signal[i].handle;
        while (signal && signal->value && !queue->is_stopping)
            rest();
    }
    return barrier->dep_signal[0].handle ? "barrier depends" : "barrier";
}

static void run_packet(struct queue *queue, union packet *place, bool is_logged) {
    const union packet packet = *place;
    const bool is_vendors = packet_type(&packet) == HSA_PACKET_TYPE_VENDOR_SPECIFIC;
    const uint64_t start_ns = fake_now_ns();
    uint64_t duration_ns = 0;
    const char *kind = packet_type(&packet) == HSA_PACKET_TYPE_KERNEL_DISPATCH ||
                               (is_vendors && packet.cluster.format == FORMAT_CLUSTER_DISPATCH)
                           ? run_dispatch(queue, &packet, &duration_ns)
                       : is_vendors ? run_command(queue, (const void *)place)
                                    : run_barrier(queue, &packet.barrier);
    while (fake_now_ns() < start_ns + duration_ns)
        continue;
    amd_signal_t *signal = (void *)(uintptr_t)packet.dispatch.completion_signal.handle;
    const unsigned event = signal && signal->event_mailbox_ptr ? signal->event_id : 0;
    if (is_logged)
        fake_log("q%td %s%s%s\n", queue - queues, kind, packet.dispatch.header & PACKET_WAITS ? " waits" : "",
                 event    ? " interrupt"
                 : signal ? " polled"
                          : "");
    __atomic_store_n(&place->dispatch.header, HSA_PACKET_TYPE_INVALID, __ATOMIC_RELEASE);
    __atomic_add_fetch(&queue->control->read_dispatch_id, 1, __ATOMIC_RELEASE);
    if (!signal || queue->is_stopping)
        return;
    if (queue->control->queue_properties & AMD_QUEUE_PROPERTIES_ENABLE_PROFILING) {
        signal->start_ts = start_ns / FAKE_NS_PER_TICK;
        signal->end_ts = signal->start_ts + duration_ns / FAKE_NS_PER_TICK;
    }
    __atomic_sub_fetch(&signal->value, 1, __ATOMIC_SEQ_CST);
    if (event)
        fake_event_fire(event);
}

static void *process_packets(void *pointer) {
    struct queue *queue = pointer;
    const bool is_logged = getenv("FAKE_KFD_LOG");
    while (!queue->is_stopping) {
        const uint64_t index = queue->control->read_dispatch_id;
        union packet *packet = &queue->ring[index % queue->size];
        if (index < __atomic_load_n(&queue->control->write_dispatch_id, __ATOMIC_ACQUIRE) &&
            (__atomic_load_n(&packet->dispatch.header, __ATOMIC_ACQUIRE) & 0xff) != HSA_PACKET_TYPE_INVALID)
            run_packet(queue, packet, is_logged);
        else
            rest();
    }
    return NULL;
}

int fake_queue_create(struct kfd_ioctl_create_queue_args *arguments) {
    static atomic_uint count;
    const unsigned id = count++;
    if (arguments->queue_type != KFD_IOC_QUEUE_TYPE_COMPUTE_AQL || id >= MAX_QUEUES)
        return -EINVAL;
    struct queue *queue = &queues[id];
    queue->ring = (void *)(uintptr_t)arguments->ring_base_address;
    queue->size = arguments->ring_size / sizeof(union packet);
    queue->control = (void *)(uintptr_t)(arguments->read_pointer_address - offsetof(amd_queue_t, read_dispatch_id));
    queue->gpu = arguments->gpu_id - FAKE_FIRST_GPU_ID;
    arguments->queue_id = id;
    arguments->doorbell_offset = 0x100000 + sizeof(uint64_t) * id;
    return -pthread_create(&queue->thread, NULL, process_packets, queue);
}

void fake_queue_destroy(unsigned id) {
    queues[id].is_stopping = true;
    pthread_join(queues[id].thread, NULL);
}
