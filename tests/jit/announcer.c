#include "jit/announcer.h"

#include <glob.h>
#include <limits.h>
#include <sys/wait.h>
#include <unistd.h>

struct kerntap_jit *open_jit(unsigned flags) {
    g_setenv("JITDUMPDIR", ".", true);
    remove(map_path(getpid()));
    struct kerntap_jit *jit;
    assert_int_equal(kerntap_jit_open(flags, &jit), 0);
    return jit;
}

const char *dump_path(struct kerntap_jit *jit) {
    char *path = keep(g_malloc(PATH_MAX), g_free);
    assert_int_equal(kerntap_jit_dump_path(jit, path, PATH_MAX), 0);
    return path;
}

static void remove_map(void *path) {
    remove(path);
    g_free(path);
}

const char *map_path(pid_t pid) {
    return keep(g_strdup_printf("/tmp/perf-%d.map", pid), remove_map);
}

static uintptr_t numbered_address(unsigned number) {
    return ((uintptr_t)number + 1) << 16;
}

/* Mostly small, and now and then more than a page. */
static size_t numbered_size(unsigned number) {
    return 1 + number * 7919U % (number % 16 == 15 ? MAX_NUMBERED_BYTES : 500);
}

static void *fill_numbered(uint8_t *bytes, unsigned number) {
    return memset(bytes, (int)(1 + number % 255), numbered_size(number));
}

int64_t announce_numbered(struct kerntap_jit *jit, unsigned number) {
    char name[16];
    uint8_t bytes[MAX_NUMBERED_BYTES];
    snprintf(name, sizeof name, "f%u", number);
    const struct kerntap_jit_function function = {.struct_size = sizeof function,
                                                  .name = name,
                                                  .address = (void *)numbered_address(number),
                                                  .size = numbered_size(number),
                                                  .bytes = fill_numbered(bytes, number)};
    return kerntap_jit_announce_function(jit, &function);
}

static char *read_file(const char *path, size_t *size) {
    char *contents;
    assert_true(g_file_get_contents(path, &contents, size, NULL));
    return keep(contents, g_free);
}

const struct jitdump *read_dump(const char *path) {
    size_t size;
    const char *contents = read_file(path, &size);
    const struct jitdump *dump = keep(jitdump_parse(contents, size, NULL), (GDestroyNotify)jitdump_free);
    assert_non_null(dump);
    assert_string_equal(dump->damage ?: "", "");
    return dump;
}

const struct perf_map *read_map(pid_t pid) {
    size_t size;
    const char *contents = read_file(map_path(pid), &size);
    const struct perf_map *map = keep(perf_map_parse(contents, size), (GDestroyNotify)perf_map_free);
    assert_int_equal(map->bad_lines, 0);
    return map;
}

const struct jitdump *read_dump_of(pid_t pid) {
    g_autofree char *pattern = g_strdup_printf(".debug/jit/*/jit-%d.dump", pid);
    __attribute__((cleanup(globfree))) glob_t found = {0};
    assert_true(glob(pattern, 0, NULL, &found) == 0 && found.gl_pathc == 1);
    const struct jitdump *dump = read_dump(found.gl_pathv[0]);
    assert_int_equal(dump->pid, pid);
    return dump;
}

const struct jitdump_load *load_at(const struct jitdump *dump, unsigned position) {
    assert_true(position < dump->loads->len);
    return &g_array_index(dump->loads, struct jitdump_load, position);
}

unsigned number_of(const struct jitdump_load *load) {
    guint64 number = 0;
    uint8_t bytes[MAX_NUMBERED_BYTES];
    assert_true(load->name[0] == 'f' && g_ascii_string_to_unsigned(load->name + 1, 10, 0, UINT_MAX, &number, NULL));
    assert_int_equal(load->address, numbered_address(number));
    assert_int_equal(load->size, numbered_size(number));
    assert_true(memcmp(load->code, fill_numbered(bytes, number), load->size) == 0);
    return number;
}

void assert_numbered(const struct jitdump *dump, unsigned first, unsigned count) {
    assert_int_equal(dump->loads->len, count);
    for (unsigned i = 0; i < count; i++)
        assert_int_equal(number_of(load_at(dump, i)), first + i);
}

pid_t child_start(void (*body)(void *context), void *context) {
    fflush(NULL);
    const pid_t child = fork();
    assert_true(child >= 0);
    if (child) {
        map_path(child);
        return child;
    }
    alarm(60);
    setenv("CMOCKA_TEST_ABORT", "1", true);
    body(context);
    _exit(EXIT_SUCCESS);
}

void child_finish(pid_t child) {
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIP)
        skip();
    assert_int_equal(status, 0);
}
