/* Writes the packets of a Perfetto trace: texts, tracks and events. It belongs to one thread. */
#pragma once

#include "base/host.h"
#include "perfetto.pb-c.h"

#include <stdio.h>

enum {
    MAX_EVENT_DETAILS = 128
};

enum text_kind {
    TEXT_CATEGORY,
    TEXT_EVENT_NAME,
    TEXT_DETAIL_NAME,
    TEXT_DETAIL_VALUE,
    TEXT_KINDS
};

struct perfetto_writer {
    FILE *stream;
    GHashTable *text_ids[TEXT_KINDS];
    uint64_t last_uuid;
    GByteArray *bytes;
    /* Of the next event. */
    size_t detail_count;
    Perfetto__Detail details[MAX_EVENT_DETAILS], *detail_list[MAX_EVENT_DETAILS];
};

struct perfetto_writer *perfetto_writer_new(FILE *stream);
void perfetto_writer_free(struct perfetto_writer *writer);
DEFINE_OWNER(perfetto_writer)

/* A text is written once, and is then known by the address of something that lasts. The first gives 0 until then. */
uint64_t perfetto_find_text(const struct perfetto_writer *writer, enum text_kind kind, const void *key);
uint64_t perfetto_add_text(struct perfetto_writer *writer, enum text_kind kind, const void *key, const char *text);
/* Both, for a text that lasts. */
uint64_t perfetto_text(struct perfetto_writer *writer, enum text_kind kind, const char *text);

/* Each gives the track's uuid. A parent may be 0, and a thread's name NULL. */
uint64_t perfetto_add_process(struct perfetto_writer *writer, int32_t pid, const char *name);
uint64_t perfetto_add_thread(struct perfetto_writer *writer, int32_t pid, uint64_t tid, const char *name);
uint64_t perfetto_add_track(struct perfetto_writer *writer, uint64_t parent, const char *name);
uint64_t perfetto_add_counter(struct perfetto_writer *writer, uint64_t parent, const char *name, const char *unit);

/* Details of the next event, whose names must last. Those past MAX_EVENT_DETAILS are left out. */
void perfetto_detail_uint(struct perfetto_writer *writer, const char *name, uint64_t value);
void perfetto_detail_real(struct perfetto_writer *writer, const char *name, double value);
void perfetto_detail_text(struct perfetto_writer *writer, const char *name, uint64_t text_id);

/* What is 0 is left out, but for the time and a counter's value. */
struct perfetto_event {
    Perfetto__Event__Type type;
    uint64_t track, time_ns;
    uint64_t category_id, name_id;
    uint64_t begins_flow, ends_flow;
    double value;
};

void perfetto_add_event(struct perfetto_writer *writer, struct perfetto_event event);
