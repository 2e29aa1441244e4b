/* Writes recordings of made-up PyTorch programs, in which each operator launches one kernel. */
#pragma once

#include "support/harness.h"
#include "support/synthetic.h"

struct model {
    struct synthetic *gpu;
    bool is_following; /* callers switch this */
    uint64_t operator_count, module_count;
    GHashTable *ids; /* of shapes and modules, by their texts */
};

struct call {
    const char *name;
    const char *inputs; /* "bf16:4,8 f32:2 =1,1": tensors of a type, and lists of integers */
    const char *module; /* "layers.3.mlp", or NULL */
    enum operator_phase phase;
    const char *kernel; /* the name, unless this is given */
    uint64_t blocks, duration_ns;
    uint64_t parent;
    uint64_t generated; /* frame.id */
    uint64_t stack;     /* path.id */
};

struct model *model_open(const char *folder);
/* Gives the operator's id, or 0 when it is not followed. */
uint64_t model_call(struct model *model, struct call call);
#define CALL(model, ...) model_call(model, (struct call){.name = __VA_ARGS__})
/* Waits, and then uploads a batch, which begins a step. */
void model_begin_step(struct model *model);
void model_end(struct model *model);

/* A formatted text that lasts until the test ends. */
const char *text(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* The rows of --by operator, each as "CALLS NAME INPUTS @MODULE\n". The text begins with a line break too. */
const char *operator_lines(const char *options);
