#include "analysis/operators/growth.h"

#include "analysis/model/keys.h"
#include "analysis/model/sorted.h"

enum {
    MAX_PATTERNS = 4, /* one for each size of batch, say */
    MAX_ROUND_LAUNCHES = 20000,
    MAX_PERIODS_TRIED = 16,
    /* A size that is rounded up to a multiple of 8 looks fixed, or fast growing, in fewer rounds. */
    CONFIRMING_DISTANCE = 8,
    MAX_COUNTED_ROUNDS = 256,
    /* Each set of sizes becomes an operation, and a cell of the profile. Past half of these, layers are folded. */
    MAX_RESULTS = 80000
};

#define NO_LEVEL INT64_MIN

/* One site of a pattern. */
struct rule {
    GArray *sizes;     /* its arguments at level 0 */
    GArray *increase;  /* what each level adds to each of their numbers; NULL when they are fixed */
    bool is_confirmed; /* by a followed launch */
    bool is_refuted;
};

struct round {
    uint64_t start_ns;
    int64_t level;
    bool is_regular;
};

struct pattern {
    uint64_t marker; /* the grid that begins a round */
    GHashTable *rules, *fixed_grids;
    uint64_t launch_count, fixed_count;
    GArray *rounds; /* struct round */
    bool has_miscounted, is_void;

    /* Of the last round. What was seen in it counts once it has turned out to be regular. */
    uint64_t launches_so_far, fixed_so_far;
    GArray *sightings; /* struct growth_launch */
};

struct growth {
    struct operations *store;
    GArray *recent; /* struct growth_launch: the last ones, for as long as all were followed */
    struct pattern patterns[MAX_PATTERNS];
    unsigned pattern_count;
    struct intern questions; /* a rule and a level */
    GPtrArray *results;      /* struct operation, by the number of a question */
    unsigned new_count;      /* of those, how many the store did not have */
};

#define NUMBER(array, index) g_array_index(array, int64_t, index)
#define ROUND(pattern, index) (&g_array_index((pattern)->rounds, struct round, index))

struct growth *growth_new(struct operations *store) {
    return g_memdup2(
        &(struct growth){store, g_array_new(false, false, sizeof(struct growth_launch)), .results = g_ptr_array_new()},
        sizeof(struct growth));
}

static void rule_free(void *rule) {
    g_array_unref(((struct rule *)rule)->sizes);
    g_clear_pointer(&((struct rule *)rule)->increase, g_array_unref);
    g_free(rule);
}

void growth_free(struct growth *growth) {
    for (struct pattern *pattern = growth->patterns; pattern < growth->patterns + growth->pattern_count; pattern++) {
        g_hash_table_unref(pattern->rules);
        g_hash_table_unref(pattern->fixed_grids);
        g_array_unref(pattern->rounds);
        g_array_unref(pattern->sightings);
    }
    g_array_unref(growth->recent);
    intern_free(&growth->questions);
    g_ptr_array_unref(growth->results);
    g_free(growth);
}

/* Rules */

/* The caller frees it. */
static GArray *sizes_at(const struct rule *rule, int64_t level) {
    GArray *sizes = g_array_copy(rule->sizes);
    for (unsigned i = 0; rule->increase && i < sizes->len; i++)
        NUMBER(sizes, i) =
            (int64_t)((uint64_t)NUMBER(sizes, i) + (uint64_t)level * (uint64_t)NUMBER(rule->increase, i));
    return sizes;
}

static bool rule_fits(const struct rule *rule, int64_t level, const GArray *arguments) {
    g_autoptr(GArray) expected = sizes_at(rule, level);
    return arguments_have_same_sizes(expected, arguments);
}

/* The level at which a growing rule gives these arguments, or NO_LEVEL. */
static int64_t level_of(const struct rule *rule, const GArray *arguments) {
    for (unsigned i = 0; rule->increase && arguments && arguments->len == rule->sizes->len && i < arguments->len; i++) {
        if (!NUMBER(rule->increase, i) || NUMBER(arguments, i) < 0)
            continue;
        const int64_t level = (NUMBER(arguments, i) - NUMBER(rule->sizes, i)) / NUMBER(rule->increase, i);
        return ABS(level) < INT32_MAX && rule_fits(rule, level, arguments) ? level : NO_LEVEL;
    }
    return NO_LEVEL;
}

/* Counting rounds */

/* The level that the followed launches of the last round agree on, or NO_LEVEL. */
static int64_t find_level(struct pattern *pattern) {
    int64_t level = NO_LEVEL;
    ARRAY_FOREACH(pattern->sightings, const struct growth_launch, seen) {
        const struct rule *rule = g_hash_table_lookup(pattern->rules, seen->site);
        const int64_t found = rule->is_refuted ? NO_LEVEL : level_of(rule, seen->operation->arguments);
        pattern->is_void |= found != NO_LEVEL && level != NO_LEVEL && found != level;
        level = found == NO_LEVEL ? level : found;
    }
    return level;
}

/* Libraries may add a kernel as sizes grow, so a round may be somewhat longer than the pattern's. */
static void end_round(struct pattern *pattern) {
    struct round *round = ROUND(pattern, pattern->rounds->len - 1);
    round->is_regular =
        pattern->fixed_so_far >= pattern->fixed_count && 4 * pattern->launches_so_far <= 5 * pattern->launch_count;
    if (!round->is_regular)
        return;
    round->level = find_level(pattern);
    ARRAY_FOREACH(pattern->sightings, const struct growth_launch, seen) {
        struct rule *rule = g_hash_table_lookup(pattern->rules, seen->site);
        const bool has_level = round->level != NO_LEVEL;
        if (!rule_fits(rule, has_level ? round->level : 0, seen->operation->arguments))
            rule->is_refuted = true;
        else if (has_level && ABS(round->level) >= CONFIRMING_DISTANCE)
            rule->is_confirmed = true;
    }
}

static bool is_fixed(const struct pattern *pattern, uint64_t grid) {
    return g_hash_table_contains(pattern->fixed_grids, GSIZE_TO_POINTER(grid));
}

static void count_launch(struct pattern *pattern, const struct growth_launch *launch) {
    if (launch->grid == pattern->marker) {
        if (pattern->rounds->len)
            end_round(pattern);
        g_array_append_val(pattern->rounds, ((struct round){launch->start_ns, .level = NO_LEVEL}));
        g_array_set_size(pattern->sightings, 0);
        pattern->launches_so_far = pattern->fixed_so_far = 0;
    }
    pattern->fixed_so_far += is_fixed(pattern, launch->grid);
    if (++pattern->launches_so_far <= 2 * pattern->launch_count && g_hash_table_contains(pattern->rules, launch->site))
        g_array_append_vals(pattern->sightings, launch, 1);
}

/* Finding patterns. A round is the `period` launches from `later` on, and the one before it lies just before. */

static bool is_growing(const struct growth_launch *later, unsigned period) {
    return later->operation != (later - period)->operation;
}

static bool rounds_only_grow(const struct growth_launch *later, unsigned period) {
    bool grows = false;
    for (const struct growth_launch *launch = later; launch < later + period; launch++) {
        const struct growth_launch *earlier = launch - period;
        if (launch->site != earlier->site ||
            (is_growing(launch, period) ? !arguments_grow(earlier->operation->arguments, launch->operation->arguments)
                                        : launch->grid != earlier->grid))
            return false;
        grows |= is_growing(launch, period);
    }
    return grows;
}

/* The longest of the launches with fixed sizes whose grid comes once, or NULL. A short kernel is more likely to be used
 * for other ends too. */
static const struct growth_launch *find_marker(const struct growth_launch *later, unsigned period) {
    g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
    for (const struct growth_launch *launch = later; launch < later + period; launch++) {
        void *key = GSIZE_TO_POINTER(launch->grid);
        g_hash_table_insert(counts, key, GSIZE_TO_POINTER(GPOINTER_TO_SIZE(g_hash_table_lookup(counts, key)) + 1));
    }
    const struct growth_launch *marker = NULL;
    for (const struct growth_launch *launch = later; launch < later + period; launch++)
        if (!is_growing(launch, period) &&
            GPOINTER_TO_SIZE(g_hash_table_lookup(counts, GSIZE_TO_POINTER(launch->grid))) == 1 &&
            (!marker || launch->duration_ns > marker->duration_ns))
            marker = launch;
    return marker;
}

/* No rule holds for a site that has several sets of sizes in one round. */
static void add_rule(struct pattern *pattern, const struct growth_launch *launch, unsigned period, int64_t level) {
    const GArray *arguments = launch->operation->arguments;
    struct rule *known = g_hash_table_lookup(pattern->rules, launch->site);
    if (known)
        known->is_refuted |= !rule_fits(known, level, arguments);
    if (known || !arguments_are_known(arguments))
        return;
    struct rule rule = {.sizes = (GArray *)arguments};
    if (is_growing(launch, period))
        rule.increase = arguments_increase((launch - period)->operation->arguments, arguments);
    rule.sizes = sizes_at(&rule, -level);
    g_hash_table_insert(pattern->rules, (void *)launch->site, g_memdup2(&rule, sizeof rule));
}

static void add_pattern(struct growth *growth, const struct growth_launch *later, unsigned period) {
    const struct growth_launch *marker = find_marker(later, period);
    if (!marker)
        return;
    struct pattern *pattern = &growth->patterns[growth->pattern_count++];
    *pattern = (struct pattern){marker->grid,
                                g_hash_table_new_full(NULL, NULL, NULL, rule_free),
                                g_hash_table_new(NULL, NULL),
                                period,
                                .rounds = g_array_new(false, false, sizeof(struct round)),
                                .sightings = g_array_new(false, false, sizeof(struct growth_launch))};
    for (const struct growth_launch *launch = later; launch < later + period; launch++) {
        add_rule(pattern, launch, period, launch >= marker);
        if (!is_growing(launch, period)) {
            g_hash_table_add(pattern->fixed_grids, GSIZE_TO_POINTER(launch->grid));
            pattern->fixed_count++;
        }
    }
    ARRAY_FOREACH(growth->recent, const struct growth_launch, launch)
        count_launch(pattern, launch);
}

static bool has_pattern(const struct growth *growth, const struct growth_launch *later, unsigned period) {
    for (const struct pattern *pattern = growth->patterns; pattern < growth->patterns + growth->pattern_count;
         pattern++) {
        uint64_t fixed_count = 0;
        for (unsigned i = 0; i < period; i++)
            fixed_count += is_fixed(pattern, later[i].grid);
        if (fixed_count >= pattern->fixed_count)
            return true;
    }
    return false;
}

/* Looks at the last two rounds of the launches that were followed without a break. */
static void end_following(struct growth *growth) {
    const unsigned count = growth->pattern_count < MAX_PATTERNS ? growth->recent->len : 0;
    const struct growth_launch *end =
        count ? &g_array_index(growth->recent, struct growth_launch, count - 1) + 1 : NULL;
    for (unsigned period = 1, tried = 0; 2 * period <= count && tried < MAX_PERIODS_TRIED; period++) {
        if (end[-1].site != (end - period)[-1].site)
            continue;
        tried++;
        if (!rounds_only_grow(end - period, period))
            continue;
        if (!has_pattern(growth, end - period, period))
            add_pattern(growth, end - period, period);
        break;
    }
    g_array_set_size(growth->recent, 0);
}

void growth_learn(struct growth *growth, struct growth_launch launch) {
    if (growth->recent->len && (!launch.operation || growth->recent->len == 2 * MAX_ROUND_LAUNCHES))
        end_following(growth);
    if (launch.operation)
        g_array_append_val(growth->recent, launch);
    for (unsigned i = 0; i < growth->pattern_count; i++)
        count_launch(&growth->patterns[i], &launch);
}

/* Levels */

static void count_from(struct pattern *pattern, unsigned known, int direction, unsigned most) {
    for (unsigned i = known + direction; i < pattern->rounds->len && most--; i += direction) {
        struct round *round = ROUND(pattern, i);
        if (!round->is_regular || round->level != NO_LEVEL)
            return;
        round->level = (round - direction)->level + direction;
    }
}

static void fill_levels(struct pattern *pattern) {
    g_autoptr(GArray) known = g_array_new(false, false, sizeof(unsigned));
    bool is_in_series = false; /* with the last known round */
    for (unsigned i = 0; i < pattern->rounds->len; i++) {
        const struct round *round = ROUND(pattern, i);
        is_in_series &= round->is_regular;
        if (round->level == NO_LEVEL)
            continue;
        const unsigned last = is_in_series ? g_array_index(known, unsigned, known->len - 1) : i;
        if (round->level - ROUND(pattern, last)->level == i - last)
            count_from(pattern, last, 1, i - last);
        else
            pattern->has_miscounted = true;
        g_array_append_val(known, i);
        is_in_series = true;
    }
    for (unsigned i = 0; i < known->len && !pattern->has_miscounted; i++) {
        count_from(pattern, g_array_index(known, unsigned, i), -1, MAX_COUNTED_ROUNDS);
        count_from(pattern, g_array_index(known, unsigned, i), 1, MAX_COUNTED_ROUNDS);
    }
}

void growth_finish(struct growth *growth) {
    end_following(growth);
    for (unsigned i = 0; i < growth->pattern_count; i++)
        fill_levels(&growth->patterns[i]);
}

static int64_t level_at(const struct pattern *pattern, uint64_t time_ns) {
    const unsigned after = sorted_count_until(pattern->rounds, offsetof(struct round, start_ns), time_ns);
    return after && !pattern->is_void ? ROUND(pattern, after - 1)->level : NO_LEVEL;
}

static const struct operation *result_of(struct growth *growth, const struct operation *site, const struct rule *rule,
                                         int64_t level) {
    const uint64_t question[] = {(uintptr_t)rule, (uint64_t)level};
    const uint32_t known = intern_find(&growth->questions, question, sizeof question);
    if (known)
        return growth->results->pdata[known - 1];
    if (growth->new_count == MAX_RESULTS)
        return NULL;
    struct operation wanted = *site;
    wanted.arguments = operations_arguments(growth->store, sizes_at(rule, level));
    if (rule->increase && growth->new_count >= MAX_RESULTS / 2)
        wanted.module = operations_fold(growth->store, site->module);
    const unsigned count_before = operations_count(growth->store);
    const struct operation *result =
        arguments_are_known(wanted.arguments) ? operations_add(growth->store, wanted) : NULL;
    growth->new_count += operations_count(growth->store) > count_before;
    index_of_key(&growth->questions, question, sizeof question, NULL);
    g_ptr_array_add(growth->results, (void *)result);
    return result;
}

const struct operation *growth_find(struct growth *growth, struct growth_launch launch) {
    for (const struct pattern *pattern = growth->patterns; pattern < growth->patterns + growth->pattern_count;
         pattern++) {
        const struct rule *rule = g_hash_table_lookup(pattern->rules, launch.site);
        if (!rule || !rule->is_confirmed || rule->is_refuted || (!rule->increase && !is_fixed(pattern, launch.grid)))
            continue;
        const int64_t level = level_at(pattern, launch.start_ns);
        if (level != NO_LEVEL)
            return result_of(growth, launch.site, rule, rule->increase ? level : 0);
    }
    return NULL;
}
