/* The numbers of perf's jitdump format, for its writer and its reader. */
#pragma once

enum {
    JITDUMP_MAGIC = 0x4A695444,
    JITDUMP_VERSION = 1,
    JITDUMP_FLAG_TSC = 1,
    JITDUMP_HEADER_SIZE = 40,
    JITDUMP_PREFIX_SIZE = 16 /* every record starts with its kind, size and time */
};

enum jitdump_kind {
    JITDUMP_LOAD,
    JITDUMP_MOVE,
    JITDUMP_LINES,
    JITDUMP_CLOSE,
    JITDUMP_UNWINDING
};
