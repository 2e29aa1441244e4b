/* A small recording with rows in every table of the schema, the same on every run. */
#pragma once

#include "base/buffer.h"
#include "base/host.h"

enum sample_file {
    SAMPLE_COLLECTOR,
    SAMPLE_SAMPLER,
    SAMPLE_RECORD,
    SAMPLE_OTHER_RANK,
    SAMPLE_FILE_COUNT
};

/* Appends one unsealed journal file. */
void sample_file_append(struct buffer *bytes, enum sample_file file);
/* The caller frees it. */
char *sample_file_path(const char *folder, unsigned file);
/* Creates the whole recording, with the objects that its rows name. */
void sample_recording_create(const char *folder);
