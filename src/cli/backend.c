#include "cli/backend.h"

const struct backend *const backends[] = {
    NULL,
};

void run_set_variable(struct run *run, const char *name, const char *value) {
    run->environment = g_environ_setenv(run->environment, name, value, true);
}

void run_add_guest_option(struct run *run, const char *name, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *value = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_string_append_printf(run->guest_options, "%s=%s\n", name, g_strdelimit(value, "\n", ' '));
}

void checks_add(GArray *checks, const char *name, enum check_status status, const char *detail, const char *fix) {
    const struct check check = {g_strdup(name), status, g_strdup(detail), g_strdup(fix)};
    g_array_append_val(checks, check);
}

char *backend_find_library(const char *name) {
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(program ?: "");
    static const char *const places[] = {".", "../lib/kerntap"}; /* in the build folder, and installed */
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *path = g_build_filename(folder, places[i], name, NULL);
        if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
            return g_canonicalize_filename(path, NULL);
    }
    return NULL;
}
