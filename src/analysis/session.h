/* The one model of a recording, which `report`, `diff` and `export` all read.
 *
 * A session is a recording together with a choice of what to look at. Each of its pieces is worked out when it is first
 * asked for, and then kept, so a command pays only for what it shows and no answer depends on the order of questions.
 * The pieces come from the folders beside this file, none of which knows the session, apart from advice/ and diff/.
 *
 * A session borrows its recording and its filter, owns all that it gives unless it says otherwise, and belongs to one
 * thread. */
#pragma once

#include "analysis/cpu/samples.h"
#include "analysis/listing/pc_profile.h"
#include "analysis/memory/memory.h"
#include "analysis/model/health.h"
#include "analysis/operators/breakdown.h"
#include "analysis/origins/idle.h"
#include "analysis/origins/tree.h"
#include "analysis/ranks/ranks.h"
#include "analysis/steps/steps.h"

/* --steps and --step-marker */
struct step_choice {
    enum {
        STEPS_NOT_GIVEN, /* a session takes the whole run, but a command may decide otherwise */
        WHOLE_RUN,
        STEADY_STEPS, /* or the whole run, when it has no steps */
        CHOSEN_STEPS
    } kind;
    uint64_t first, last; /* of the chosen ones */
    const char *marker;   /* or NULL */
};

struct session_request {
    struct time_range range;
    const struct filter *filter; /* -k, or NULL */
    unsigned detail;             /* enum profile_detail */
    struct step_choice steps;
};

struct session {
    struct recording *recording;
    struct session_request request;
    struct session_pieces *pieces; /* private */
};

struct session *session_new(struct recording *recording, struct session_request request);
void session_free(struct session *session);
DEFINE_OWNER(session)
/* Call it first, if the request came from a user. It fails when the marker or the chosen steps do not exist. */
bool session_check(const struct session *session, GError **error);
/* The session whose launches are those of steps: this one if it has chosen some, or else a part of it that has the
 * steady ones. NULL when the run has no steps. */
const struct session *session_of_steps(const struct session *session);
/* A session with another detail, which borrows this one and shares what does not depend on that. With `is_of_whole_run`
 * it has all launches where this one has the steady steps. The caller frees it. */
struct session *session_part_new(const struct session *session, bool is_of_whole_run, unsigned detail);

const struct catalog *session_catalog(const struct session *session);
/* Within the request's range, whichever steps it chose. Their count is 0 when none were found. */
const struct steps *session_steps(const struct session *session);
/* The same, with the parts of every listed step. */
const struct steps *session_measured_steps(const struct session *session);
/* Whether the request has chosen a step. */
bool session_counts_step(const struct session *session, const struct step *step);
/* The launches of the chosen steps, or NULL for all. */
const struct selection *session_selection(const struct session *session);
/* The request's range, narrowed to reach from the first chosen step to the last. */
struct time_range session_range(const struct session *session);
/* Of the launches in the range and in the selection. */
const struct profile *session_profile(const struct session *session);
/* The kernels that match the filter (struct group), the most time first. */
const GPtrArray *session_kernels(const struct session *session);
const struct health *session_health(const struct session *session);
/* Ranks may differ in which of their steps are steady, so with those they are compared over the whole run. */
const struct ranks *session_ranks(const struct session *session);
/* collectives/ declares the next four. The first two are of the whole recording. */
const struct meetings *session_meetings(const struct session *session);
const struct hang *session_hang(const struct session *session);
/* Of the range and the selection. */
const struct collectives *session_collectives(const struct session *session);
/* Of all steps. NULL when fewer than two processes used NCCL. */
const struct lateness *session_lateness(const struct session *session);
struct origins *session_origins(const struct session *session);
/* Of the kernels that match the filter. It needs the detail that its kind names. */
const struct origin_tree *session_tree(const struct session *session, enum origin_tree_kind kind);
struct labels *session_labels(const struct session *session);
/* Of the operators that match the filter. It needs DETAIL_OPERATORS. `flags` is a set of enum breakdown_flag. */
const struct breakdown *session_breakdown(const struct session *session, unsigned flags);
/* It needs DETAIL_GAPS. */
const struct idle *session_idle(const struct session *session);
/* Within the range, or from the first to the last of the steps that were chosen by number. Steady steps do not narrow
 * it, because a peak outside them is what a program would die of. */
struct memory *session_memory(const struct session *session);
/* Of the samples in session_range. */
struct cpu_profile *session_cpu(const struct session *session);
const struct pc_profile *session_pc_samples(const struct session *session);

/* Nothing was lost or damaged, no process was cut short, and no rank is missing. */
bool session_is_complete(const struct session *session);
/* What is missing or doubtful, as sentences that hold users' text. With `shows_cpu`, a run that never started a GPU is
 * not worth a warning. The caller frees the array. */
GPtrArray *session_warnings(const struct session *session, bool shows_cpu);
/* Takes over a sentence, and adds it to such a list unless it is NULL or there already. */
void warnings_add(GPtrArray *warnings, char *sentence);
