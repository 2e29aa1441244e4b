#include "base/tree.h"

#include "base/macros.h"

#include <ftw.h>
#include <stdio.h>

enum {
    OPEN_FOLDERS = 8
};

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type, UNUSED struct FTW *place) {
    remove(path);
    return 0;
}

void tree_remove(const char *path) {
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}
