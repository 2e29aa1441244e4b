#include "cpu/libxsmm_files.h"

#include "base/macros.h"

#include <fcntl.h>
#include <gelf.h>

enum {
    MAX_SEARCHED_BYTES = 32 << 20
};

static bool holds(const Elf_Data *data, const char *text) {
    return data && data->d_buf && memmem(data->d_buf, data->d_size, text, strlen(text));
}

/* The path of its dump or of its map gives it away, also in a stripped program. */
bool libxsmm_has_perf_support(const char *program) {
    g_autofree char *path = g_find_program_in_path(program);
    AUTO_CLOSE const int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    bool has_support = false;
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    GElf_Shdr header;
    for (size_t i = 0; gelf_getshdr(elf_getscn(elf, i), &header); i++) {
        if (header.sh_size > MAX_SEARCHED_BYTES || g_strcmp0(elf_strptr(elf, names, header.sh_name), ".rodata") != 0)
            continue;
        const Elf_Data *data = elf_rawdata(elf_getscn(elf, i), NULL);
        has_support =
            holds(data, "LIBXSMM_VERBOSE") && (holds(data, "/libxsmm-jit-") || holds(data, "/tmp/perf-%u.map"));
    }
    elf_end(elf);
    return has_support;
}

GHashTable *libxsmm_files_list(void) {
    static const char pattern[] = "^libxsmm_.*\\.(getrf|mcopy|meltw|meqn|mxm|pgemm\\w*|s[cr]soa|sreg|trans|tr[ms]m)$";
    GHashTable *names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GDir) entries = g_dir_open(".", 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));)
        if (g_str_has_prefix(name, "libxsmm_") && g_regex_match_simple(pattern, name, G_REGEX_RAW, 0))
            g_hash_table_add(names, g_strdup(name));
    return names;
}

void libxsmm_files_remove_new(GHashTable *earlier) {
    g_autoptr(GHashTable) now = libxsmm_files_list();
    g_autoptr(GList) names = g_hash_table_get_keys(now);
    for (const GList *name = names; name; name = name->next)
        if (!g_hash_table_contains(earlier, name->data))
            unlink(name->data);
    g_hash_table_unref(earlier);
}
