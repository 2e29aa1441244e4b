/* Writes each target's seeds into TARGET/seeds below the working folder, and prints the targets' names. */
#include "fuzz/fuzz.h"

#include <err.h>

int main(void) {
    for (const struct fuzz_target *const *target = fuzz_targets; *target; target++) {
        g_autoptr(GPtrArray) seeds = fuzz_seeds(*target);
        g_autofree char *folder = g_build_filename((*target)->name, "seeds", NULL);
        g_mkdir_with_parents(folder, 0777);
        for (unsigned i = 0; i < seeds->len; i++) {
            g_autofree char *path = g_strdup_printf("%s/%u", folder, i);
            if (!g_file_set_contents_full(path, g_bytes_get_data(seeds->pdata[i], NULL),
                                          g_bytes_get_size(seeds->pdata[i]), G_FILE_SET_CONTENTS_NONE, 0666, NULL))
                errx(2, "cannot write %s", path);
        }
        puts((*target)->name);
    }
}
