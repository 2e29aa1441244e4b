/* GLib and our additions to it, for the `kerntap` command. Code that is loaded into users' programs must not include
 * this header. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Sets an error that says what failed, why, and what to try, and gives false: `return FAIL(error, "…", …);`. */
#define FAIL(error, ...) (g_set_error(error, g_quark_from_static_string("kerntap"), 0, __VA_ARGS__), false)

/* Declares `type *item` and points it at each element of a GArray, or sets it to each element of a GPtrArray. The
 * second stops at a NULL element. */
#define ARRAY_FOREACH(array, type, item)                                                                               \
    for (type *item = (type *)(void *)(array)->data; item && item < (type *)(void *)(array)->data + (array)->len;      \
         item++)
#define POINTERS_FOREACH(array, type, item)                                                                            \
    for (type **item##_slot = (type **)(array)->pdata, *item;                                                          \
         item##_slot && item##_slot < (type **)(array)->pdata + (array)->len && (item = *item##_slot); item##_slot++)

/* For comparison functions: negative, zero or positive. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline int compare_uint64s(const void *left, const void *right) {
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static inline int compare_doubles(const void *left, const void *right) {
    return COMPARE(*(const double *)left, *(const double *)right);
}

/* After declaring `void thing_free(struct thing *)`, DEFINE_OWNER(thing) allows `OWNED(thing) name = thing_open(…);`,
 * a pointer that is freed at the end of its scope unless it is NULL or taken with g_steal_pointer. */
#define DEFINE_OWNER(tag)                                                                                              \
    G_GNUC_UNUSED static inline void tag##_release(struct tag **pointer) {                                             \
        if (*pointer)                                                                                                  \
            tag##_free(*pointer);                                                                                      \
    }
#define OWNED(tag) __attribute__((cleanup(tag##_release))) struct tag *
