/* The public functions: checking arguments, the lock, and life after fork. */
#include "kerntap/jit.h"

#include "base/clock.h"
#include "base/macros.h"
#include "jit/dump_file.h"
#include "jit/map_file.h"
#include "jit/records.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

#if defined(__x86_64__) || defined(__i386__)
#define HAS_TSC true
#define READ_TSC() __builtin_ia32_rdtsc()
#else
#define HAS_TSC false
#define READ_TSC() 0
#endif

enum {
    KNOWN_FLAGS = KERNTAP_JIT_DUMP | KERNTAP_JIT_MAP | KERNTAP_JIT_TSC,
    NULL_PAGE_BYTES = 4096,
    MAX_STRUCT_BYTES = 4096
};

struct kerntap_jit {
    unsigned flags;
    unsigned fork_depth; /* of the process that the files belong to */
    pid_t pid;
    int64_t last_id;
    int64_t last_inherited_id; /* functions up to this one are in an ancestor's dump, not in ours */
    struct dump_file dump;
    struct held_file map;
    char root[PATH_MAX];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned fork_depth;
static int fork_hook_error;
static _Thread_local pid_t thread_id;

/* Taking the lock before fork could deadlock with a JIT that announces under a lock of its own. The child needs no
 * consistent state, since it only throws the files away, so it simply starts with a new lock. */
static void start_child(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    fork_depth++;
    thread_id = 0;
}

/* Early, so that the program's own fork handlers run after ours and may announce. */
__attribute__((constructor(101))) static void hook_fork(void) {
    fork_hook_error = pthread_atfork(NULL, NULL, start_child);
}

/* The span of a public function: it holds the lock, cannot be cancelled, and leaves errno alone. */
struct call {
    int saved_errno, cancel_state;
};

static struct call call_begin(void) {
    struct call call = {.saved_errno = errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &call.cancel_state);
    pthread_mutex_lock(&lock);
    return call;
}

static void call_end(const struct call *call) {
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(call->cancel_state, NULL);
    errno = call->saved_errno;
}

#define BEGIN_CALL() UNUSED CLEANUP(call_end) const struct call call = call_begin()

/* Read under the lock, so that times never go back within a dump. */
static uint64_t now(const struct kerntap_jit *jit) {
    return jit->flags & KERNTAP_JIT_TSC ? READ_TSC() : clock_monotonic_ns();
}

static void notice_fork(struct kerntap_jit *jit) {
    if (jit->fork_depth == fork_depth)
        return;
    kerntap_dump_disown(&jit->dump);
    kerntap_file_release(&jit->map);
    jit->pid = getpid();
    jit->last_inherited_id = jit->last_id;
    jit->fork_depth = fork_depth;
}

static int ensure_dump(struct kerntap_jit *jit) {
    return jit->dump.marker ? 0 : kerntap_dump_create(&jit->dump, jit->root, now(jit), jit->flags & KERNTAP_JIT_TSC);
}

int kerntap_jit_open(unsigned flags, struct kerntap_jit **result) {
    if (result)
        *result = NULL;
    if (!result || flags & ~KNOWN_FLAGS || !(flags & (KERNTAP_JIT_DUMP | KERNTAP_JIT_MAP)))
        return -EINVAL;
    if (flags & KERNTAP_JIT_TSC && !HAS_TSC)
        return -ENOTSUP;
    BEGIN_CALL();
    struct kerntap_jit *jit = fork_hook_error ? NULL : calloc(1, sizeof *jit);
    if (!jit)
        return -ENOMEM;
    jit->flags = flags;
    jit->fork_depth = fork_depth;
    jit->pid = getpid();
    int status = flags & KERNTAP_JIT_MAP ? kerntap_map_open(&jit->map) : 0;
    if (status == 0 && flags & KERNTAP_JIT_DUMP)
        status = kerntap_dump_find_root(jit->root) ?: ensure_dump(jit);
    if (status != 0) {
        kerntap_file_release(&jit->map);
        free(jit);
        return status;
    }
    *result = jit;
    return 0;
}

static bool is_range(const void *start, size_t size) {
    return (uintptr_t)start >= NULL_PAGE_BYTES && size <= UINTPTR_MAX - (uintptr_t)start;
}

static bool are_lines_valid(const struct kerntap_jit_function *function) {
    const struct kerntap_jit_line *lines = function->lines;
    for (size_t i = 0; i < function->line_count; i++)
        if (!lines || !lines[i].file || lines[i].offset >= function->size ||
            (i && lines[i].offset < lines[i - 1].offset))
            return false;
    return true;
}

static int check_function(const struct kerntap_jit_function *function) {
    if (!function || function->struct_size < sizeof *function || function->struct_size > MAX_STRUCT_BYTES)
        return -EINVAL;
    for (size_t i = sizeof *function; i < function->struct_size; i++)
        if (((const uint8_t *)function)[i])
            return -ENOTSUP; /* a member from a later version */
    if (function->line_count > RECORD_MAX_BYTES)
        return -E2BIG;
    const bool is_valid = function->name && *function->name && function->size &&
                          is_range(function->address, function->size) &&
                          (!function->bytes || is_range(function->bytes, function->size)) &&
                          (!function->unwinding_size || is_range(function->unwinding, function->unwinding_size)) &&
                          function->unwinding_header_size <= function->unwinding_size && are_lines_valid(function);
    return is_valid ? 0 : -EINVAL;
}

static int write_to_dump(struct kerntap_jit *jit, struct announcement *news, size_t size) {
    const int status = ensure_dump(jit);
    if (status != 0)
        return status;
    thread_id = thread_id ?: gettid();
    news->pid = jit->pid;
    news->tid = thread_id;
    news->time = now(jit);
    return kerntap_dump_append(&jit->dump, news->time, size,
                               news->old_address ? kerntap_record_move : kerntap_record_load, news);
}

/* A load, or with `moved_id` a move. */
static int64_t announce(struct kerntap_jit *jit, const struct kerntap_jit_function *function, int64_t moved_id,
                        const void *old_address) {
    const int problem = jit ? check_function(function) : -EINVAL;
    if (problem != 0)
        return problem;
    const size_t load_size = kerntap_record_load_size(function);
    if (!load_size)
        return -E2BIG;
    BEGIN_CALL();
    notice_fork(jit);
    if (moved_id > jit->last_id)
        return -ENOENT;
    const bool is_move = moved_id > jit->last_inherited_id;
    struct announcement news = {.function = function,
                                .old_address = is_move ? old_address : NULL,
                                .index = is_move ? moved_id : ++jit->last_id};
    const int dump_status =
        jit->flags & KERNTAP_JIT_DUMP ? write_to_dump(jit, &news, is_move ? RECORD_MOVE_BYTES : load_size) : 0;
    const int map_status = jit->flags & KERNTAP_JIT_MAP ? kerntap_map_append(&jit->map, function) : 0;
    return dump_status ?: map_status ?: (int64_t)news.index;
}

int64_t kerntap_jit_announce(struct kerntap_jit *jit, const char *name, const void *address, size_t size) {
    const struct kerntap_jit_function function = {
        .struct_size = sizeof function, .name = name, .address = address, .size = size};
    return announce(jit, &function, 0, NULL);
}

int64_t kerntap_jit_announce_function(struct kerntap_jit *jit, const struct kerntap_jit_function *function) {
    return announce(jit, function, 0, NULL);
}

int64_t kerntap_jit_move(struct kerntap_jit *jit, int64_t id, const void *old_address,
                         const struct kerntap_jit_function *function) {
    return id > 0 && old_address ? announce(jit, function, id, old_address) : -EINVAL;
}

int kerntap_jit_dump_path(struct kerntap_jit *jit, char *path, size_t size) {
    if (!jit || !path)
        return -EINVAL;
    BEGIN_CALL();
    notice_fork(jit);
    const int status = jit->flags & KERNTAP_JIT_DUMP ? ensure_dump(jit) : -ENOENT;
    if (status != 0)
        return status;
    if (strlen(jit->dump.path) >= size)
        return -ERANGE;
    strcpy(path, jit->dump.path);
    return 0;
}

int kerntap_jit_close(struct kerntap_jit *jit) {
    if (!jit)
        return 0;
    BEGIN_CALL();
    notice_fork(jit);
    const int status = kerntap_dump_close(&jit->dump, now(jit));
    kerntap_file_release(&jit->map);
    free(jit);
    return status;
}
