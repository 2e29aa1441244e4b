#include "analysis/operators/sizes.h"

#include "analysis/model/keys.h"
#include "base/hash.h"

enum {
    /* Later pairs of an operation and a grid are not learnt from. Their sites then give no sizes. */
    MAX_SIGHTINGS = 1000000
};

/* An operation that was followed. `first` and `last` number the launches. */
struct variant {
    const struct operation *operation, *sure;
    struct site *site;
    uint64_t first, last, calls;
    bool is_grown;     /* it took the place of smaller sizes */
    bool is_recurring; /* its line had the same sizes in another step of training, under other callers */
    uint64_t step;     /* of its first launch */
};

struct site {
    const struct operation *operation;
    GPtrArray *variants; /* in the order of their first launches */
    uint64_t calls;
    uint64_t grown_calls; /* the most of any variant that is grown; 0 when none is */
    bool is_overfull;
};

struct pair {
    const struct operation *operation;
    uint64_t grid;
};

/* An operation with its line in place of its stack. It stays out of the store, whose room is limited. */
struct line_key {
    struct operation operation;
    const struct place *line;
};

struct sizes {
    struct operations *store;
    GHashTable *variants, *sites; /* by their operations */
    uint64_t launch_count, step;
    bool is_after_backward;
    struct intern lines;      /* struct line_key */
    GPtrArray *first_at_line; /* by the number of a line: struct variant */
    struct intern sightings;  /* struct pair, of followed operations */
    struct intern keys;       /* struct pair, of sites */
    GPtrArray *commons;       /* by the number of a key: struct operation, or NULL */
    struct intern questions;  /* struct pair */
    GArray *answers;          /* struct sized_site, by the number of a question */
};

static void site_free(void *site) {
    g_ptr_array_unref(((struct site *)site)->variants);
    g_free(site);
}

struct sizes *sizes_new(struct operations *store) {
    struct sizes *sizes = g_new(struct sizes, 1);
    *sizes = (struct sizes){store,
                            g_hash_table_new_full(NULL, NULL, NULL, g_free),
                            g_hash_table_new_full(NULL, NULL, NULL, site_free),
                            .commons = g_ptr_array_new(),
                            .first_at_line = g_ptr_array_new(),
                            .answers = g_array_new(false, false, sizeof(struct sized_site))};
    return sizes;
}

void sizes_free(struct sizes *sizes) {
    g_hash_table_unref(sizes->variants);
    g_hash_table_unref(sizes->sites);
    intern_free(&sizes->lines);
    g_ptr_array_unref(sizes->first_at_line);
    intern_free(&sizes->sightings);
    intern_free(&sizes->keys);
    intern_free(&sizes->questions);
    g_ptr_array_unref(sizes->commons);
    g_array_unref(sizes->answers);
    g_free(sizes);
}

const struct operation *sizes_site_of(struct sizes *sizes, const struct operation *operation) {
    return operations_with(sizes->store, operation, arguments_without_sizes(operation->arguments));
}

static struct site *site_of(struct sizes *sizes, const struct operation *operation) {
    const struct operation *bare = sizes_site_of(sizes, operation);
    struct site *site = g_hash_table_lookup(sizes->sites, bare);
    if (!site) {
        site = g_memdup2(&(struct site){bare, .variants = g_ptr_array_new()}, sizeof *site);
        g_hash_table_insert(sizes->sites, (void *)bare, site);
    }
    return site;
}

/* Stands in for a grid, in the sightings that also say which site came before. */
static uint64_t grid_after(uint64_t grid, const struct operation *site_before) {
    const uint64_t key[] = {grid, (uintptr_t)site_before};
    return hash_bytes(key, sizeof key);
}

static void add_sighting(struct sizes *sizes, struct site *site, struct pair pair) {
    if (sizes->sightings.count < MAX_SIGHTINGS)
        index_of_key(&sizes->sightings, &pair, sizeof pair, NULL);
    else
        site->is_overfull |= !intern_find(&sizes->sightings, &pair, sizeof pair);
}

static void count_steps(struct sizes *sizes, enum operator_phase phase) {
    sizes->step += phase == OPERATOR_PHASE_FORWARD && sizes->is_after_backward;
    if (phase == OPERATOR_PHASE_FORWARD || phase == OPERATOR_PHASE_BACKWARD)
        sizes->is_after_backward = phase == OPERATOR_PHASE_BACKWARD;
}

/* A script may run one step to warm up, and then call the same function from its loop. Those are two sites. */
static void compare_with_other_callers(struct sizes *sizes, struct variant *variant) {
    struct line_key line = {*variant->operation, operation_line(variant->operation)};
    line.operation.stack = NULL;
    const uint32_t index = index_of_key(&sizes->lines, &line, sizeof line, NULL);
    if (index == sizes->first_at_line->len)
        g_ptr_array_add(sizes->first_at_line, variant);
    struct variant *first = sizes->first_at_line->pdata[index];
    if (first->step != variant->step)
        first->is_recurring = variant->is_recurring = true;
}

const struct operation *sizes_add(struct sizes *sizes, const struct operation *operation, uint64_t grid,
                                  const struct operation *before) {
    const struct variant *earlier = before ? g_hash_table_lookup(sizes->variants, before) : NULL;
    const bool begins_call = !before || operation != before;
    count_steps(sizes, operation->phase);
    struct variant *variant = g_hash_table_lookup(sizes->variants, operation);
    if (!variant) {
        variant = g_new(struct variant, 1);
        *variant = (struct variant){operation, .site = site_of(sizes, operation), .first = sizes->launch_count,
                                    .step = sizes->step};
        g_hash_table_insert(sizes->variants, (void *)operation, variant);
        g_ptr_array_add(variant->site->variants, variant);
        compare_with_other_callers(sizes, variant);
    }
    variant->last = sizes->launch_count++;
    variant->calls += begins_call;
    variant->site->calls += begins_call;
    add_sighting(sizes, variant->site, (struct pair){operation, grid});
    if (earlier)
        add_sighting(sizes, variant->site, (struct pair){operation, grid_after(grid, earlier->site->operation)});
    return variant->site->operation;
}

/* Whether larger sizes took the place of others for good. It is no growth when the larger ones then stay for far
 * longer, as after a warm-up with a small batch. */
static bool has_grown(const struct variant *earlier, const struct variant *later, bool is_last) {
    return earlier->last < later->first && !(is_last && later->calls > 2 * earlier->calls) &&
           arguments_grow(earlier->operation->arguments, later->operation->arguments);
}

/* The sizes that never grew, or NULL. A site may use several sets of sizes in turn, so each is compared with the few
 * before it. */
static GArray *find_ungrown(struct site *site) {
    const GPtrArray *variants = site->variants;
    GArray *ungrown = NULL;
    for (unsigned i = 1; i < variants->len; i++) {
        struct variant *later = variants->pdata[i];
        for (unsigned back = 1; back <= MIN(i, 4); back++) {
            const struct variant *earlier = variants->pdata[i - back];
            if (!has_grown(earlier, later, i + 1 == variants->len))
                continue;
            GArray *common = arguments_common(earlier->operation->arguments, later->operation->arguments);
            arguments_blur(common, ungrown);
            g_clear_pointer(&ungrown, g_array_unref);
            ungrown = common;
            later->is_grown = true;
            site->grown_calls = MAX(site->grown_calls, MAX(later->calls, 1));
            break;
        }
    }
    return ungrown;
}

static void judge_site(struct sizes *sizes, struct site *site) {
    g_autoptr(GArray) ungrown = find_ungrown(site);
    const struct operation *common = ((struct variant *)site->variants->pdata[0])->operation;
    POINTERS_FOREACH(site->variants, const struct variant, variant)
        common = operations_common(sizes->store, common, variant->operation);
    POINTERS_FOREACH(site->variants, struct variant, variant) {
        variant->sure = site->is_overfull                              ? site->operation
                        : variant->calls >= 2 || variant->is_recurring ? variant->operation
                        : site->calls >= 2                             ? common
                                                                       : site->operation;
        /* Sizes that outlast the growing ones are their own kind, as a token's are beside those of ever longer prompts.
         */
        const bool lasts = !variant->is_grown && variant->calls > 2 * site->grown_calls;
        if (ungrown && !lasts && variant->sure->arguments) {
            GArray *blurred = g_array_copy((GArray *)variant->sure->arguments);
            arguments_blur(blurred, ungrown);
            variant->sure = operations_with(sizes->store, variant->sure, blurred);
        }
    }
}

static const struct operation *folded(struct sizes *sizes, const struct operation *site) {
    struct operation wanted = *site;
    wanted.module = operations_fold(sizes->store, site->module);
    return operations_add(sizes->store, wanted);
}

/* The keys under which a site's sizes are kept: the site itself, the same in any layer, and its operator anywhere. */
enum {
    KEY_LEVELS = 3
};

static struct pair key_of(struct sizes *sizes, const struct operation *site, uint64_t grid, unsigned level) {
    return (struct pair){level == 0   ? site
                         : level == 1 ? folded(sizes, site)
                                      : operations_add(sizes->store, (struct operation){.name = site->name}),
                         grid};
}

void sizes_finish(struct sizes *sizes) {
    g_autoptr(GList) sites = g_hash_table_get_values(sizes->sites);
    for (const GList *site = sites; site; site = site->next)
        judge_site(sizes, site->data);
    for (uint32_t number = 1; number <= sizes->sightings.count; number++) {
        const struct pair *sighting = intern_key(&sizes->sightings, number);
        const struct variant *variant = g_hash_table_lookup(sizes->variants, sighting->operation);
        /* Such a site is seen once in a stretch, and would hide the sizes of the sites that it stands for. */
        const bool is_stray = (variant->operation->flags & OPERATION_LACKS_FORWARD) && variant->site->calls < 2;
        for (unsigned level = 0; level < KEY_LEVELS && !is_stray; level++) {
            const struct pair key = key_of(sizes, variant->site->operation, sighting->grid, level);
            const uint32_t index = index_of_key(&sizes->keys, &key, sizeof key, NULL);
            if (index == sizes->commons->len)
                g_ptr_array_add(sizes->commons, (void *)variant->sure);
            void **common = &sizes->commons->pdata[index];
            *common = (void *)operations_common(sizes->store, *common, variant->sure);
        }
    }
    intern_free(&sizes->sightings);
}

static struct sized_site work_out(struct sizes *sizes, const struct operation *operation, uint64_t grid) {
    const struct site *site = g_hash_table_lookup(sizes->sites, operation);
    /* Following may have stopped within the layers, and then all later ones look like the last that it saw. */
    const struct operation *sure = site && site->calls < 2 ? folded(sizes, operation) : operation;
    struct sized_site answer = {sure, sure, .is_surprise = !(site && site->grown_calls)};
    for (unsigned level = 0; level < (site ? 1 : KEY_LEVELS); level++) {
        const struct pair key = key_of(sizes, operation, grid, level);
        const uint32_t number = intern_find(&sizes->keys, &key, sizeof key);
        if (!number)
            continue;
        const struct operation *common = sizes->commons->pdata[number - 1];
        struct operation wanted = *sure;
        wanted.arguments = common && common->arguments ? common->arguments : sure->arguments;
        return (struct sized_site){operations_add(sizes->store, wanted), .site = sure};
    }
    return answer;
}

static struct sized_site find(struct sizes *sizes, const struct operation *site, uint64_t grid) {
    if (sizes->questions.count >= MAX_SIGHTINGS) {
        intern_free(&sizes->questions);
        g_array_set_size(sizes->answers, 0);
    }
    const uint32_t index = index_of_key(&sizes->questions, &(struct pair){site, grid}, sizeof(struct pair), NULL);
    if (index == sizes->answers->len)
        g_array_append_vals(sizes->answers, (struct sized_site[]){work_out(sizes, site, grid)}, 1);
    return g_array_index(sizes->answers, struct sized_site, index);
}

struct sized_site sizes_find(struct sizes *sizes, const struct operation *site, uint64_t grid,
                             const struct operation *site_before) {
    const struct sized_site found = find(sizes, site, grid);
    if (!site_before || found.is_surprise || arguments_are_known(found.operation->arguments))
        return found;
    const struct sized_site closer = find(sizes, site, grid_after(grid, site_before));
    return arguments_are_known(closer.operation->arguments) ? closer : found;
}
