/* Which sizes may be carried over from followed launches to others.
 *
 * A SITE is an operation without its sizes: a place in the program. The sizes of a site with one kernel and grid are
 * those that it had every time, less these:
 *
 * - Sizes that grew at the site, as a cache does with each token. They change while grids stay the same.
 * - Sizes in which the site varies, where this set of sizes was seen in one call only.
 * - All of them, where the whole site was seen in one call only.
 *
 * The same line with the same sizes in another step of training counts as a second call, whoever called it then.
 *
 * Where that leaves sizes open, as for the two operands that one line casts, the site that came before may settle them.
 *
 * The table borrows the store and belongs to one thread. */
#pragma once

#include "analysis/operators/operation.h"

struct sizes;

struct sizes *sizes_new(struct operations *store);
void sizes_free(struct sizes *sizes);
const struct operation *sizes_site_of(struct sizes *sizes, const struct operation *operation);
/* Notes a followed launch, and gives its site. `grid` tells kernels and their grids apart. `before` is the operation of
 * the launch before it, or NULL. */
const struct operation *sizes_add(struct sizes *sizes, const struct operation *operation, uint64_t grid,
                                  const struct operation *before);
/* Call it once, after the last launch and before asking. */
void sizes_finish(struct sizes *sizes);

struct sized_site {
    const struct operation *operation; /* the site, with the sizes that are sure */
    const struct operation *site;      /* the site, without a layer's number if that is not sure */
    bool is_surprise;                  /* the grid is new, and the site's sizes were not known to change */
};

/* `site` may also be what several sites have in common. `site_before` may be NULL. */
struct sized_site sizes_find(struct sizes *sizes, const struct operation *site, uint64_t grid,
                             const struct operation *site_before);
