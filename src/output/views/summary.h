/* The summary of `record` is written with fewer and fewer rows until it fits the screen. Below a certain number it is
 * brief: it also leaves out what matters least, which `kerntap report` still shows. If it does not fit even with one
 * row, it is cramped: it has no empty lines and no list of metrics, and only the first sentence of each warning. */
#pragma once

#include "output/views/view.h"

enum {
    BRIEF_SUMMARY_ROWS = 5,
    LEAST_SUMMARY_ROWS = 1
};

static inline bool report_is_brief(const struct report *report) {
    return report->request.saved_as && report->request.top <= BRIEF_SUMMARY_ROWS;
}

/* As a last resort, slow steps are only counted, and a step shows only the part that bounds it. */
static inline bool report_is_briefest(const struct report *report) {
    return report->request.saved_as && report->request.top <= LEAST_SUMMARY_ROWS;
}

/* How many of `count` sentences of advice to show. A brief summary has fewer than it has rows, but at least one. */
static inline unsigned report_sentence_count(const struct report *report, unsigned count) {
    return report_is_brief(report) ? (unsigned)MIN(count, MAX(report->request.top, 2) - 1) : count;
}
