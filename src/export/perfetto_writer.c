#include "export/perfetto_writer.h"

enum {
    SEQUENCE_BEGINS = 1,
    SEQUENCE_NEEDS_TEXTS = 2,
    /* An event holds only numbers: two in each detail, and a dozen of its own. None takes over 12 bytes with its tag.
     */
    MAX_EVENT_BYTES = 32 * MAX_EVENT_DETAILS + 256
};

static void write_packet(struct perfetto_writer *writer, Perfetto__Packet *packet) {
    packet->trusted_packet_sequence_id = 1;
    packet->sequence_flags = packet->sequence_flags ?: SEQUENCE_NEEDS_TEXTS;
    Perfetto__Trace trace = PERFETTO__TRACE__INIT;
    trace.n_packet = 1;
    trace.packet = &packet;
    g_byte_array_set_size(writer->bytes,
                          packet->track_event ? MAX_EVENT_BYTES : perfetto__trace__get_packed_size(&trace));
    fwrite_unlocked(writer->bytes->data, 1, perfetto__trace__pack(&trace, writer->bytes->data), writer->stream);
}

struct perfetto_writer *perfetto_writer_new(FILE *stream) {
    struct perfetto_writer *writer = g_new0(struct perfetto_writer, 1);
    writer->stream = stream;
    writer->bytes = g_byte_array_new();
    for (enum text_kind kind = 0; kind < TEXT_KINDS; kind++)
        writer->text_ids[kind] = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < MAX_EVENT_DETAILS; i++)
        writer->detail_list[i] = &writer->details[i];
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;
    packet.sequence_flags = SEQUENCE_BEGINS;
    write_packet(writer, &packet);
    return writer;
}

void perfetto_writer_free(struct perfetto_writer *writer) {
    for (enum text_kind kind = 0; kind < TEXT_KINDS; kind++)
        g_hash_table_unref(writer->text_ids[kind]);
    g_byte_array_unref(writer->bytes);
    g_free(writer);
}

uint64_t perfetto_find_text(const struct perfetto_writer *writer, enum text_kind kind, const void *key) {
    return GPOINTER_TO_UINT(g_hash_table_lookup(writer->text_ids[kind], key));
}

uint64_t perfetto_add_text(struct perfetto_writer *writer, enum text_kind kind, const void *key, const char *text) {
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    Perfetto__Text entry = PERFETTO__TEXT__INIT;
    entry.iid = g_hash_table_size(writer->text_ids[kind]) + 1;
    entry.name = valid;
    Perfetto__Texts texts = PERFETTO__TEXTS__INIT;
    Perfetto__Text **const lists[TEXT_KINDS] = {&texts.event_categories, &texts.event_names,
                                                &texts.debug_annotation_names, &texts.debug_annotation_string_values};
    *lists[kind] = &entry;
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;
    packet.interned_data = &texts;
    write_packet(writer, &packet);
    g_hash_table_insert(writer->text_ids[kind], (void *)key, GUINT_TO_POINTER(entry.iid));
    return entry.iid;
}

uint64_t perfetto_text(struct perfetto_writer *writer, enum text_kind kind, const char *text) {
    return perfetto_find_text(writer, kind, text) ?: perfetto_add_text(writer, kind, text, text);
}

static uint64_t write_track(struct perfetto_writer *writer, Perfetto__Track track, uint64_t parent, const char *name) {
    g_autofree char *valid = name ? g_utf8_make_valid(name, -1) : NULL;
    track.uuid = ++writer->last_uuid;
    track.has_parent_uuid = parent != 0;
    track.parent_uuid = parent;
    *(track.process ? &track.process->process_name : track.thread ? &track.thread->thread_name : &track.name) = valid;
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;
    packet.track_descriptor = &track;
    write_packet(writer, &packet);
    return track.uuid;
}

uint64_t perfetto_add_process(struct perfetto_writer *writer, int32_t pid, const char *name) {
    Perfetto__Process process = PERFETTO__PROCESS__INIT;
    process.pid = pid;
    Perfetto__Track track = PERFETTO__TRACK__INIT;
    track.process = &process;
    return write_track(writer, track, 0, name);
}

uint64_t perfetto_add_thread(struct perfetto_writer *writer, int32_t pid, uint64_t tid, const char *name) {
    Perfetto__Thread thread = PERFETTO__THREAD__INIT;
    thread.pid = pid;
    thread.tid = (int64_t)tid;
    Perfetto__Track track = PERFETTO__TRACK__INIT;
    track.thread = &thread;
    return write_track(writer, track, 0, name);
}

uint64_t perfetto_add_track(struct perfetto_writer *writer, uint64_t parent, const char *name) {
    return write_track(writer, (Perfetto__Track)PERFETTO__TRACK__INIT, parent, name);
}

uint64_t perfetto_add_counter(struct perfetto_writer *writer, uint64_t parent, const char *name, const char *unit) {
    g_autofree char *valid = g_utf8_make_valid(unit, -1);
    Perfetto__Counter counter = PERFETTO__COUNTER__INIT;
    counter.unit_name = valid;
    Perfetto__Track track = PERFETTO__TRACK__INIT;
    track.counter = &counter;
    return write_track(writer, track, parent, name);
}

static void add_detail(struct perfetto_writer *writer, const char *name, Perfetto__Detail detail) {
    detail.base.descriptor = &perfetto__detail__descriptor;
    detail.name_iid = perfetto_text(writer, TEXT_DETAIL_NAME, name);
    if (writer->detail_count < MAX_EVENT_DETAILS)
        writer->details[writer->detail_count++] = detail;
}

void perfetto_detail_uint(struct perfetto_writer *writer, const char *name, uint64_t value) {
    add_detail(writer, name, (Perfetto__Detail){.has_uint_value = true, .uint_value = value});
}

void perfetto_detail_real(struct perfetto_writer *writer, const char *name, double value) {
    add_detail(writer, name, (Perfetto__Detail){.has_double_value = true, .double_value = value});
}

void perfetto_detail_text(struct perfetto_writer *writer, const char *name, uint64_t text_id) {
    add_detail(writer, name, (Perfetto__Detail){.has_string_value_iid = true, .string_value_iid = text_id});
}

void perfetto_add_event(struct perfetto_writer *writer, struct perfetto_event event) {
    Perfetto__Event message = {.base.descriptor = &perfetto__event__descriptor,
                               .n_category_iids = event.category_id != 0,
                               .category_iids = &event.category_id,
                               .n_debug_annotations = writer->detail_count,
                               .debug_annotations = writer->detail_list,
                               .type = event.type,
                               .has_name_iid = event.name_id != 0,
                               .name_iid = event.name_id,
                               .track_uuid = event.track,
                               .has_double_counter_value = event.type == PERFETTO__EVENT__TYPE__TYPE_COUNTER,
                               .double_counter_value = event.value,
                               .n_flow_ids = event.begins_flow != 0,
                               .flow_ids = &event.begins_flow,
                               .n_terminating_flow_ids = event.ends_flow != 0,
                               .terminating_flow_ids = &event.ends_flow};
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;
    packet.has_timestamp = true;
    packet.timestamp = event.time_ns;
    packet.track_event = &message;
    write_packet(writer, &packet);
    writer->detail_count = 0;
}
