/* How columns are stored: shared by the encoder and the decoder, and private to them. */
#pragma once

#include "journal/schema.h"

enum wire_type {
    WIRE_UINT = 1,
    WIRE_INT,
    WIRE_REAL,
    WIRE_TEXT,
    WIRE_BLOB,
    WIRE_UINTS,
    WIRE_REALS
};

enum wire_encoding {
    ENCODING_PLAIN,
    ENCODING_DELTA,
    ENCODING_CONSTANT
};

enum {
    WIRE_REQUIRED = 1,
    /* A REAL is mostly a count, stored as the varint of twice its value. This odd varint precedes any other double. */
    WIRE_DOUBLE_FOLLOWS = 1
};

static inline enum wire_type wire_type_of(enum column_type type) {
    static const enum wire_type types[] = {
        [COLUMN_UINT] = WIRE_UINT,   [COLUMN_INT] = WIRE_INT,     [COLUMN_TIME] = WIRE_UINT,
        [COLUMN_SERIAL] = WIRE_UINT, [COLUMN_REAL] = WIRE_REAL,   [COLUMN_TEXT] = WIRE_TEXT,
        [COLUMN_BLOB] = WIRE_BLOB,   [COLUMN_UINTS] = WIRE_UINTS, [COLUMN_REALS] = WIRE_REALS};
    return types[type];
}

static inline uint64_t zigzag_encode(uint64_t value) {
    return value << 1 ^ (0 - (value >> 63));
}

static inline uint64_t zigzag_decode(uint64_t value) {
    return value >> 1 ^ (0 - (value & 1));
}
