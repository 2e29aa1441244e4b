#include "journal/loss.h"

#include <string.h>

#define WORDS(number, kind, what) [number] = (what),
static const char *const words[] = {LOSS_KINDS(WORDS)};

void journal_loss(struct journal *journal, enum loss_kind kind, uint64_t count, const char *cause) {
    JOURNAL_ADD(journal, loss, .what = words[kind], .count = count, .cause = cause, .kind = kind);
}

/* The first release wrote no kind, and judged losses by these words. Its recordings must get the same verdict for ever,
 * so this is the one place that reads the text of a loss. */
static enum loss_kind kind_in_old_recording(const char *what) {
    if (!strstr(what, "stack") && (strstr(what, "launch") || strstr(what, "kernel") || strstr(what, "activity")))
        return LOSS_LAUNCHES;
    return strcmp(what, "PC samples") == 0 ? LOSS_PC_SAMPLES : strcmp(what, "cubins") == 0 ? LOSS_CUBINS : LOSS_UNKNOWN;
}

enum loss_kind loss_kind_of(const struct loss_row *loss) {
    if (!loss->kind)
        return kind_in_old_recording(loss->what);
    return loss->kind < COUNT_OF(words) ? (enum loss_kind)loss->kind : LOSS_UNKNOWN;
}

bool loss_is_of_launches(const struct loss_row *loss) {
    const enum loss_kind kind = loss_kind_of(loss);
    return kind == LOSS_LAUNCHES || kind == LOSS_KERNEL_SYMBOLS;
}
