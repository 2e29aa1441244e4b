/* libkerntap-jit among threads, forks, kills, full disks and programs that close its descriptors. */
#include "jit/announcer.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    BOTH_FILES = KERNTAP_JIT_DUMP | KERNTAP_JIT_MAP,
    THREADS = 4
};

struct team {
    struct kerntap_jit *jit;
    atomic_uint next, done, limit;
    pthread_t threads[THREADS];
};

static void *work(void *context) {
    struct team *team = context;
    for (unsigned number; (number = team->next++) < team->limit;)
        team->done += announce_numbered(team->jit, number) > 0;
    return NULL;
}

static void team_start(struct team *team, unsigned flags, unsigned limit) {
    team->jit = open_jit(flags);
    team->limit = limit;
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&team->threads[i], NULL, work, team), 0);
}

static void team_finish(struct team *team) {
    for (int i = 0; i < THREADS; i++)
        pthread_join(team->threads[i], NULL);
    assert_int_equal(kerntap_jit_close(team->jit), 0);
}

/* Whole functions, each once, with rising indexes and times. Gives their count. */
static unsigned count_distinct(const struct jitdump *dump) {
    g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < dump->loads->len; i++) {
        const struct jitdump_load *load = load_at(dump, i);
        assert_true(g_hash_table_add(numbers, GUINT_TO_POINTER(number_of(load))));
        assert_true(load->pid == dump->pid && load->index == i + 1 && (!i || load->time >= load[-1].time));
    }
    return dump->loads->len;
}

TEST(threads_lose_and_mix_nothing) {
    struct team team = {0};
    team_start(&team, BOTH_FILES, 20000);
    team_finish(&team);
    assert_int_equal(count_distinct(read_dump_of(getpid())), 20000);
    assert_int_equal(read_map(getpid())->entries->len, 20000);
}

static void *announce_when_cancelled(void *jit) {
    pthread_cancel(pthread_self());
    announce_numbered(jit, 0);
    pthread_testcancel();
    return NULL;
}

TEST(a_cancelled_thread_finishes_its_call) {
    struct kerntap_jit *jit = open_jit(BOTH_FILES);
    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, announce_when_cancelled, jit);
    pthread_join(thread, &result);
    assert_ptr_equal(result, PTHREAD_CANCELED);
    announce_numbered(jit, 1);
    kerntap_jit_close(jit);
    assert_numbered(read_dump_of(getpid()), 0, 2);
}

static void announce_three(void *jit) {
    remove(map_path(getpid()));
    for (unsigned number = 100; number < 103; number++)
        assert_true(announce_numbered(jit, number) > 0);
    assert_int_equal(kerntap_jit_close(jit), 0);
}

static void only_close(void *jit) {
    assert_int_equal(kerntap_jit_close(jit), 0);
}

TEST(children_forked_under_load_get_files_of_their_own) {
    struct team team = {0};
    pid_t children[20];
    team_start(&team, BOTH_FILES, 100000);
    for (size_t i = 0; i < G_N_ELEMENTS(children); i++) {
        children[i] = child_start(announce_three, team.jit);
        g_usleep(500);
    }
    child_finish(child_start(only_close, team.jit));
    team.limit = 0;
    team_finish(&team);
    for (size_t i = 0; i < G_N_ELEMENTS(children); i++) {
        child_finish(children[i]);
        assert_numbered(read_dump_of(children[i]), 100, 3);
        assert_int_equal(load_at(read_dump_of(children[i]), 0)->tid, children[i]);
        assert_int_equal(read_map(children[i])->entries->len, 3);
    }
    assert_int_equal(count_distinct(read_dump_of(getpid())), team.done);
    assert_int_equal(read_map(getpid())->entries->len, team.done);
    assert_string_equal(shell_ok("ls .debug/jit | wc -l").out, "21\n");
}

static void move_inherited(void *jit) {
    const struct kerntap_jit_function function = {
        .struct_size = sizeof function, .name = "f0", .address = (void *)0x5000, .size = 1, .bytes = "\1"};
    assert_int_equal(kerntap_jit_move(jit, 1, (void *)0x10000, &function), 2);
}

TEST(moving_an_inherited_function_loads_it_in_the_childs_dump) {
    struct kerntap_jit *jit = open_jit(KERNTAP_JIT_DUMP);
    announce_numbered(jit, 0);
    const pid_t child = child_start(move_inherited, jit);
    child_finish(child);
    kerntap_jit_close(jit);
    assert_int_equal(load_at(read_dump_of(child), 0)->address, 0x5000);
    assert_int_equal(read_dump_of(child)->orphan_moves + read_dump_of(getpid())->moves->len, 0);
}

struct doomed {
    struct team team;
    unsigned flags;
};

static void announce_until_killed(void *context) {
    struct doomed *doomed = context;
    team_start(&doomed->team, doomed->flags, 200000);
    pause();
}

TEST(what_was_announced_survives_sigkill) {
    struct doomed *doomed = mmap(NULL, sizeof *doomed, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (unsigned round = 0; round < 20; round++) {
        *doomed = (struct doomed){.flags = round % 4 ? KERNTAP_JIT_DUMP : BOTH_FILES};
        const pid_t child = child_start(announce_until_killed, doomed);
        while (doomed->team.done <= 100 * round) {
            assert_int_equal(waitpid(child, NULL, WNOHANG), 0);
            g_usleep(100);
        }
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
        const unsigned done = doomed->team.done;
        assert_in_range(count_distinct(read_dump_of(child)), done, done + THREADS);
        if (doomed->flags & KERNTAP_JIT_MAP)
            assert_true(atol(shell_ok("grep -c ' f[0-9]' %s", map_path(child)).out) >= done);
    }
    munmap(doomed, sizeof *doomed);
}

/* Announces until it fails, which must be with this error and without changing errno. Gives the count. */
static unsigned announce_until(struct kerntap_jit *jit, int error) {
    for (unsigned count = 0;; count++) {
        errno = EDOM;
        const int64_t id = announce_numbered(jit, count);
        assert_true(errno == EDOM && count < 1000000);
        if (id < 0) {
            assert_int_equal(-id, error);
            return count;
        }
    }
}

static void assert_holds(unsigned flags, unsigned count) {
    if (flags & KERNTAP_JIT_DUMP)
        assert_numbered(read_dump_of(getpid()), 0, count);
    else
        assert_int_equal(read_map(getpid())->entries->len, count);
}

static void write_text(const char *path, const char *text) {
    if (!g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL))
        _exit(EXIT_SKIP);
}

/* For this process alone, /tmp becomes a disk of 1 MiB, and the working folder. */
static void enter_small_disk(void) {
    g_autofree char *user = g_strdup_printf("0 %d 1", geteuid()), *group = g_strdup_printf("0 %d 1", getegid());
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0)
        _exit(EXIT_SKIP);
    write_text("/proc/self/setgroups", "deny");
    write_text("/proc/self/uid_map", user);
    write_text("/proc/self/gid_map", group);
    if (mount("small", "/tmp", "tmpfs", 0, "size=1M") != 0 || chdir("/tmp") != 0)
        _exit(EXIT_SKIP);
}

static void fill_the_disk(void *context) {
    const unsigned flags = GPOINTER_TO_UINT(context);
    enter_small_disk();
    write_text("ballast", keep(g_strnfill(300000, 'x'), g_free));
    struct kerntap_jit *jit = open_jit(flags), *second;
    const unsigned count = announce_until(jit, ENOSPC);
    assert_true(count > 1000);
    assert_holds(flags, count);
    if (flags & KERNTAP_JIT_MAP)
        assert_int_equal(kerntap_jit_open(KERNTAP_JIT_DUMP, &second), -ENOSPC);
    unlink("ballast");
    assert_true(announce_numbered(jit, count) > 0);
    assert_int_equal(kerntap_jit_close(jit), 0);
    assert_holds(flags, count + 1);
    if (flags & KERNTAP_JIT_MAP)
        assert_int_equal(rmdir(".debug/jit"), 0); /* the failed open left nothing */
}

TEST(a_full_disk_is_an_error_until_there_is_room_again) {
    child_finish(child_start(fill_the_disk, GUINT_TO_POINTER(KERNTAP_JIT_DUMP)));
    child_finish(child_start(fill_the_disk, GUINT_TO_POINTER(KERNTAP_JIT_MAP)));
}

static void limit_file_size(rlim_t size_bytes) {
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){size_bytes, limit.rlim_max}), 0);
}

static void reach_the_limit(void *context) {
    const unsigned flags = GPOINTER_TO_UINT(context);
    struct kerntap_jit *jit = open_jit(flags), *second;
    limit_file_size(10);
    assert_int_equal(kerntap_jit_open(KERNTAP_JIT_DUMP, &second), -EFBIG);
    limit_file_size(100001);
    const unsigned count = announce_until(jit, EFBIG);
    assert_true(count > 100);
    assert_int_equal(kerntap_jit_close(jit), 0);
    assert_holds(flags, count);
}

static void start_under_a_limit(void *context) {
    limit_file_size(20000);
    struct kerntap_jit *jit = open_jit(GPOINTER_TO_UINT(context));
    const unsigned count = announce_until(jit, EFBIG);
    assert_true(count > 20);
    assert_holds(KERNTAP_JIT_DUMP, count);
}

TEST(a_file_size_limit_is_an_error_and_not_a_signal) {
    child_finish(child_start(reach_the_limit, GUINT_TO_POINTER(KERNTAP_JIT_DUMP)));
    child_finish(child_start(reach_the_limit, GUINT_TO_POINTER(KERNTAP_JIT_MAP)));
    child_finish(child_start(start_under_a_limit, GUINT_TO_POINTER(BOTH_FILES)));
}

TEST(a_dump_cut_from_outside_is_an_error_and_not_sigbus) {
    struct kerntap_jit *jit = open_jit(KERNTAP_JIT_DUMP);
    announce_numbered(jit, 0);
    assert_int_equal(truncate(dump_path(jit), 0), 0);
    assert_int_equal(announce_until(jit, ESTALE), 0);
    assert_int_equal(kerntap_jit_close(jit), -ESTALE);
}

/* As a daemon does: closes everything, and opens a file of its own under the same numbers. */
static void reuse_descriptors(void *path) {
    struct kerntap_jit *jit = open_jit(BOTH_FILES);
    announce_numbered(jit, 0);
    closefrom(STDERR_FILENO + 1);
    int last_fd = 0;
    for (int i = 0; i < 32; i++)
        last_fd = open(path, O_RDWR);
    for (unsigned number = 1; number < 100; number++)
        assert_true(announce_numbered(jit, number) > 0);
    assert_int_equal(kerntap_jit_close(jit), 0);
    for (int fd = STDERR_FILENO + 1; fd <= last_fd; fd++)
        assert_int_equal(lseek(fd, 0, SEEK_CUR), 0);
    assert_holds(KERNTAP_JIT_DUMP, 100);
    assert_holds(KERNTAP_JIT_MAP, 100);
}

TEST(the_program_may_close_and_reuse_every_descriptor) {
    shell_ok("truncate -s 2G large; echo mine >small");
    const char *const paths[] = {"small", "large", "/dev/zero"};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
        child_finish(child_start(reuse_descriptors, (char *)paths[i]));
    assert_string_equal(shell_ok("cat small; stat -c %%s large").out, "mine\n2147483648\n");
}

static void print_without_stdout(G_GNUC_UNUSED void *context) {
    close(STDOUT_FILENO);
    struct kerntap_jit *jit = open_jit(BOTH_FILES);
    announce_numbered(jit, 0);
    assert_int_equal(write(STDOUT_FILENO, "hello", 5), -1);
}

TEST(no_file_takes_the_place_of_a_closed_stdout) {
    child_finish(child_start(print_without_stdout, NULL));
}
