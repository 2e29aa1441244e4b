#include "base/demangle.h"

#include "base/buffer.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

struct output {
    struct buffer text;
    jmp_buf too_long;
};

/* Back-references let a short name expand exponentially. The demangler owns no heap memory, so we can jump out. */
static void output_append(const char *piece, size_t size, void *context) {
    struct output *output = context;
    if (output->text.size + size > DEMANGLE_MAX_RESULT_BYTES)
        longjmp(output->too_long, 1);
    buffer_append(&output->text, piece, size);
}

static bool output_fill(struct output *output, const char *name) {
    if (setjmp(output->too_long))
        return false;
    return cplus_demangle_v3_callback(name, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT, output_append, output);
}

char *demangle(const char *name) {
    struct output output = {0};
    if (strlen(name) <= DEMANGLE_MAX_NAME_BYTES && output_fill(&output, name)) {
        buffer_append(&output.text, "", 1);
        if (!output.text.failed)
            return (char *)output.text.data;
    }
    buffer_free(&output.text);
    return strdup(name);
}
