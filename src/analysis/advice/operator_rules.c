/* Advice that needs the operators' names and shapes. */
#include "analysis/advice/rules.h"
#include "analysis/model/units.h"

#include <math.h>

enum {
    /* Tensor cores take rows of whole multiples of this. Products with a side under the second number gain little. */
    ALIGNMENT_BYTES = 16,
    LEAST_SIDE = 32
};

static const GPtrArray *sums_of(const struct scope *scope) {
    return session_breakdown(scope->session, 0)->rows;
}

static bool is_named(const struct operator_sum *sum, const char *name) {
    return g_str_equal(operation_short_name(sum->operation), name);
}

/* " in layers.*.self_attn", " at train.py:31", or nothing. The caller frees it. */
static char *describe_place(const struct operator_sum *sum) {
    const struct place *line = operation_line(sum->main);
    g_autofree char *place = sum->operation->module ? module_describe(sum->operation->module)
                             : line                 ? place_short_text(line)
                                                    : NULL;
    return g_strconcat(!place ? "" : sum->operation->module ? " in " : " at ", place, NULL);
}

/* The time of some rows, and the first of them, which has the most. */
struct found {
    double time_ns;
    const struct operator_sum *chief;
};

static void note(struct found *found, const struct operator_sum *sum, double time_ns) {
    found->time_ns += time_ns;
    found->chief = found->chief ?: time_ns > 0 ? sum : NULL;
}

/* Whether a tensor has as many elements as the scores, in rows as long. Views of the scores do. */
static bool is_like(const struct argument *tensor, const struct argument *scores) {
    return argument_has_shape(tensor) && tensor->count >= 3 && argument_elements(tensor) == argument_elements(scores) &&
           tensor->numbers[tensor->count - 1] == scores->numbers[scores->count - 1];
}

static bool touches(const struct operator_sum *sum, const struct argument *scores) {
    const struct operator_work work = operation_work(sum->operation);
    if (work.k > 0 && work.flop / 2 / work.k == argument_elements(scores) && strstr(sum->operation->name, "bmm"))
        return true; /* it writes them */
    ARGUMENTS_FOREACH(sum->operation->arguments, argument)
        if (is_like(argument, scores))
            return true;
    return false;
}

/* The input of a softmax whose result a batched product takes in the same module; or NULL. */
static const struct argument *scores_of(const GPtrArray *sums, const struct operator_sum *softmax) {
    const struct argument *scores = argument_at(softmax->operation->arguments, 0);
    if (!is_named(softmax, "_softmax") || !argument_has_shape(scores) || scores->count < 3)
        return NULL;
    POINTERS_FOREACH(sums, const struct operator_sum, sum)
        if (is_named(sum, "bmm") && sum->operation->module == softmax->operation->module &&
            is_like(argument_at(sum->operation->arguments, 0), scores))
            return scores;
    return NULL;
}

/* A fused kernel never stores the scores, and takes its inputs in any layout. So all that reads or writes the scores
 * may go, and so may the copies in that module. */
void find_unfused_attention(const struct scope *scope, struct adviser *adviser) {
    enum {
        MAX_KINDS = 64
    };
    const GPtrArray *sums = sums_of(scope);
    g_autoptr(GHashTable) counted = g_hash_table_new(NULL, NULL);
    struct found found = {0};
    double launches = 0;
    unsigned kind_count = 0;
    POINTERS_FOREACH(sums, const struct operator_sum, softmax) {
        const struct argument *scores =
            is_named(softmax, "_softmax") && kind_count++ < MAX_KINDS ? scores_of(sums, softmax) : NULL;
        const struct model_part *module = softmax->operation->module;
        if (!scores)
            continue;
        POINTERS_FOREACH(sums, struct operator_sum, sum)
            if (sum->operation->module == module && (touches(sum, scores) || (module && is_named(sum, "copy_"))) &&
                g_hash_table_add(counted, sum)) {
                note(&found, softmax, scope_time_of(scope, sum->group));
                launches += sum->group->step_launches;
            }
    }
    if (!found.chief)
        return;
    g_autofree char *place = describe_place(found.chief);
    g_autofree char *scores = arguments_describe(found.chief->operation->arguments, true);
    const bool fell_back = operation_is_inside(found.chief->operation, "aten::_scaled_dot_product_attention_math");
    advise(adviser,
           (struct finding){.gain_ns = scope_fusing_gain(scope, found.time_ns, launches),
                            .remedy = fell_back ? "scaled_dot_product_attention found no fused kernel for these types, "
                                                  "sizes or mask; torch.nn.attention.sdpa_kernel tells why."
                                                : NULL},
           "Attention is unfused%s, and stores its scores as %s.", place, scores);
}

/* The length of a row that is not aligned, of the two factors as they are stored or of the result; or 0. */
static double unaligned_side(const struct operator_sum *sum, struct operator_work work) {
    const double multiple = ALIGNMENT_BYTES / element_type_bytes(work.type);
    if (!(multiple >= 8 && MIN(work.m, MIN(work.n, work.k)) >= LEAST_SIDE))
        return 0;
    const unsigned first = strstr(sum->operation->name, "add") != NULL;
    const bool is_a_transposed = argument_at(sum->operation->arguments, first)->kind == ARGUMENT_STRIDED_TENSOR;
    const double sides[] = {work.n, is_a_transposed ? work.m : work.k};
    for (size_t i = 0; i < G_N_ELEMENTS(sides); i++)
        if (fmod(sides[i], multiple) > 0)
            return sides[i];
    return 0;
}

/* An aligned product could at best run at the peak of the tensor cores or of DRAM. */
void find_unaligned_products(const struct scope *scope, struct adviser *adviser) {
    struct found found = {0};
    POINTERS_FOREACH(sums_of(scope), const struct operator_sum, sum) {
        const struct operator_work work = operation_work(sum->operation);
        if (!sum->group->launches || !(sum->flop > 0) || !unaligned_side(sum, work))
            continue;
        const struct device *device = group_first(sum->group)->device;
        const double peak = device_peak_flop_per_s(device) * 2 / element_type_bytes(work.type);
        const double least_s =
            fmax(fmax(sum->flop / peak, 0),
                 device->row.dram_bytes_per_s ? sum->bytes / (double)device->row.dram_bytes_per_s : 0);
        note(&found, sum, scope_time_of(scope, sum->group) * fmax(1 - least_s * 1e9 / sum->group->time_ns, 0));
    }
    if (!found.chief)
        return;
    const struct operator_work work = operation_work(found.chief->operation);
    g_autofree char *place = describe_place(found.chief);
    advise(adviser, (struct finding){.gain_ns = scope_kernel_gain(scope, found.time_ns)},
           "Matrix products%s have a size of %.0f, and the fastest kernels need a multiple of %.0f.", place,
           unaligned_side(found.chief, work), ALIGNMENT_BYTES / element_type_bytes(work.type));
}

static bool is_cast(const struct operator_sum *sum) {
    const struct argument *to = argument_at(sum->operation->arguments, 0);
    const struct argument *from = argument_at(sum->operation->arguments, 1);
    return to && from && to->type && from->type ? to->type != from->type
                                                : operation_is_inside(sum->operation, "aten::_to_copy");
}

static void advise_on_copies(const struct scope *scope, struct adviser *adviser, struct found found, const char *what,
                             const char *remedy) {
    if (!found.chief)
        return;
    g_autofree char *place = describe_place(found.chief);
    advise(adviser, (struct finding){.gain_ns = scope_kernel_gain(scope, found.time_ns), .remedy = remedy},
           "%s take %s a step%s%s.", what, units_time(found.time_ns).text, *place ? ", the largest" : "", place);
}

void find_casts(const struct scope *scope, struct adviser *adviser) {
    struct found found = {0};
    POINTERS_FOREACH(sums_of(scope), const struct operator_sum, sum)
        if (is_named(sum, "copy_") && is_cast(sum))
            note(&found, sum, scope_time_of(scope, sum->group));
    advise_on_copies(scope, adviser, found, "Casts between types", NULL);
}

/* PyTorch copies a tensor to make it contiguous, and cuDNN reorders the channels around a convolution. */
void find_layout_changes(const struct scope *scope, struct adviser *adviser) {
    struct found copies = {0}, channels = {0};
    POINTERS_FOREACH(sums_of(scope), const struct operator_sum, sum) {
        if (is_named(sum, "copy_") && !is_cast(sum) && operation_is_inside(sum->operation, "aten::clone"))
            note(&copies, sum, scope_time_of(scope, sum->group));
        OWNED(group) reordering = group_new(sum->group->profile);
        POINTERS_FOREACH(sum->group->cells, const struct cell, cell)
            if (!sum->kernel && KERNEL_MENTIONS(cell->shape->kernel, "nchwToNhwc", "nhwcToNchw"))
                group_add(reordering, cell);
        note(&channels, sum, scope_time_of(scope, reordering));
    }
    advise_on_copies(scope, adviser, copies, "Copies that only change a tensor's layout", NULL);
    advise_on_copies(scope, adviser, channels, "Kernels that reorder channels around convolutions",
                     "Put the model and its input in memory_format=torch.channels_last.");
}

/* A fused optimizer still passes over its data once, as each of the present operators does. */
void find_unfused_optimizer(const struct scope *scope, struct adviser *adviser) {
    g_autoptr(GHashTable) names = g_hash_table_new(NULL, NULL);
    double time_ns = 0, launches = 0;
    POINTERS_FOREACH(sums_of(scope), const struct operator_sum, sum) {
        if (sum->operation->phase != OPERATOR_PHASE_OPTIMIZER || !sum->group->launches)
            continue;
        if (strstr(sum->operation->name, "_fused_") || (sum->operation->flags & OPERATION_FUSED))
            return;
        g_hash_table_add(names, (char *)sum->operation->name);
        time_ns += scope_time_of(scope, sum->group);
        launches += sum->group->step_launches;
    }
    const unsigned name_count = g_hash_table_size(names);
    if (name_count < 2)
        return;
    advise(adviser, (struct finding){.gain_ns = scope_fusing_gain(scope, time_ns * (1 - 1.0 / name_count), launches)},
           "The optimizer is unfused: it launches %s kernels a step, which take %s.",
           units_count((uint64_t)rint(launches)).text, units_time(time_ns).text);
}
