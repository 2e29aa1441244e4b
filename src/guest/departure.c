#include "guest/departure.h"

#include "base/macros.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdbool.h>
#include <string.h>

#if defined(__x86_64__)
#define IS_IMPORT(type) ((type) == R_X86_64_JUMP_SLOT || (type) == R_X86_64_GLOB_DAT)
#elif defined(__aarch64__)
#define IS_IMPORT(type) ((type) == R_AARCH64_JUMP_SLOT || (type) == R_AARCH64_GLOB_DAT)
#else
#define IS_IMPORT(type) false
#endif

static void (*before_leaving)(void), (*after_returning)(void);

/* Every one of these takes at most three arguments, all in integer registers, so one signature forwards them. */
typedef int leave_function(void *, void *, void *);
#define LEAVE_FUNCTIONS(X) X(_exit) X(_Exit) X(execv) X(execve) X(execvp) X(execvpe) X(fexecve)

#define DEFINE_HOOK(name)                                                                                              \
    static leave_function *real_##name;                                                                                \
    static int hook_##name(void *first, void *second, void *third) {                                                   \
        before_leaving();                                                                                              \
        const int result = real_##name(first, second, third);                                                          \
        after_returning();                                                                                             \
        return result;                                                                                                 \
    }
LEAVE_FUNCTIONS(DEFINE_HOOK)

#define LIST_HOOK(name) {#name, &real_##name, hook_##name},
static const struct hook {
    const char *name;
    leave_function **real;
    leave_function *replacement;
} hooks[] = {LEAVE_FUNCTIONS(LIST_HOOK)};

struct object {
    const struct dl_phdr_info *info;
    const Elf64_Sym *symbols;
    const char *names;
    int memory_fd;
};

static bool object_contains(const struct dl_phdr_info *info, uintptr_t address) {
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &info->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && address - info->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return true;
    }
    return false;
}

static void redirect_imports(const struct object *object, const Elf64_Rela *relocations, size_t size_bytes) {
    for (size_t i = 0; relocations && i < size_bytes / sizeof *relocations; i++) {
        if (!IS_IMPORT(ELF64_R_TYPE(relocations[i].r_info)))
            continue;
        const Elf64_Sym *symbol = &object->symbols[ELF64_R_SYM(relocations[i].r_info)];
        const uintptr_t *slot = (const uintptr_t *)(object->info->dlpi_addr + relocations[i].r_offset);
        /* A symbol with a value is defined here, or its stub here is the function's address for everyone. */
        for (size_t h = 0; !symbol->st_value && h < COUNT_OF(hooks); h++) {
            if (!*hooks[h].real || strcmp(object->names + symbol->st_name, hooks[h].name) != 0)
                continue;
            /* Any other value is somebody else's hook, or the object is still being loaded. Writing through /proc
             * reaches read-only tables without changing their protection under the loader's feet. */
            if (*slot == (uintptr_t)*hooks[h].real || object_contains(object->info, *slot))
                if (pwrite(object->memory_fd, &hooks[h].replacement, sizeof *slot, (off_t)slot) < 0)
                    return;
        }
    }
}

static int redirect_object(struct dl_phdr_info *info, UNUSED size_t size, void *memory_fd) {
    uintptr_t entries[DT_NUM] = {0};
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        if (info->dlpi_phdr[i].p_type != PT_DYNAMIC)
            continue;
        for (const Elf64_Dyn *entry = (const void *)(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr); entry->d_tag;
             entry++)
            if ((uint64_t)entry->d_tag < DT_NUM)
                entries[entry->d_tag] = entry->d_un.d_ptr;
    }
    /* The loader has made these absolute, except in the vDSO, which imports nothing. */
    if (!object_contains(info, entries[DT_SYMTAB]) || !object_contains(info, entries[DT_STRTAB]))
        return 0;
    const struct object object = {info, (const void *)entries[DT_SYMTAB], (const char *)entries[DT_STRTAB],
                                  *(int *)memory_fd};
    redirect_imports(&object, (const void *)entries[DT_JMPREL], entries[DT_PLTRELSZ]);
    redirect_imports(&object, (const void *)entries[DT_RELA], entries[DT_RELASZ]);
    return 0;
}

void departure_watch(void (*before)(void), void (*returned)(void)) {
    before_leaving = before;
    after_returning = returned;
    for (size_t h = 0; h < COUNT_OF(hooks); h++)
        *hooks[h].real = (leave_function *)dlsym(RTLD_DEFAULT, hooks[h].name);
    AUTO_CLOSE int memory_fd = open("/proc/self/mem", O_WRONLY | O_CLOEXEC);
    if (memory_fd >= 0)
        dl_iterate_phdr(redirect_object, &memory_fd);
}
