#include "analysis/collectives/hang.h"

#include "analysis/collectives/disagreement.h"
#include "analysis/collectives/lateness.h"
#include "analysis/model/health.h"
#include "analysis/model/keys.h"
#include "analysis/model/units.h"
#include "base/clock.h"
#include "base/macros.h"
#include "journal/loss.h"

#include <math.h>

enum {
    MAX_WARNED_COLLECTIVES = 3
};
#define LEAST_STILL_NS NS_PER_S
#define SAMPLED_NS (2 * NS_PER_S)

/* How a process's recording ends. */
struct ending {
    uint64_t pause_ns;            /* it had made no call for at least this long, or 0 */
    const struct kernel *pending; /* the oldest launch that had long been unfinished, or NULL */
    uint64_t pending_ns;
    bool has_exited; /* with all its calls recorded */
    struct stuck_rank *stuck;
};

struct finder {
    const struct meetings *meetings;
    struct ending *endings; /* by part index */
    struct intern channels;
    GArray *frontiers; /* uint64_t, by channel: the highest number that all its trusted processes reached */
};

const char *rank_state_name(enum rank_state state) {
    return (const char *[]){"waiting", "absent", "held", "exited", "lost"}[state];
}

static uint64_t last_launch_ns(const struct part *part) {
    uint64_t last_ns = 0;
    ARRAY_FOREACH(part->chunks, const struct chunk_entry, entry)
        last_ns = entry->header.table == launch_table.id ? MAX(last_ns, entry->header.last_ns) : last_ns;
    return last_ns;
}

/* A busy program may be in the same kernel at every look, so a kernel is old only if no other has ended since. */
static struct ending read_ending(const struct catalog *catalog, struct part *part) {
    struct ending ending = {.has_exited =
                                part->has_ending && !part_row_count(part, &window_table) && !part->damage->len};
    struct collective_pause_row pause = {0};
    PART_FOREACH(part, collective_pause, row)
        pause = row->time_ns >= pause.time_ns ? *row : pause;
    PART_FOREACH(part, collective_call, row)
        pause.length_ns = row->batch && row->time_ns > pause.time_ns ? 0 : pause.length_ns;
    ending.pause_ns = pause.length_ns ? pause.length_ns + part->last_ns - MIN(pause.time_ns, part->last_ns) : 0;
    PART_FOREACH(part, loss, row)
        if (loss_kind_of(row) == LOSS_COLLECTIVES)
            return (struct ending){0};
    g_autoptr(GArray) unfinished = g_array_new(false, false, sizeof(struct hung_launch));
    if (!part->has_ending && ending.pause_ns)
        hung_launches_find(catalog, part, unfinished);
    ARRAY_FOREACH(unfinished, const struct hung_launch, launch) {
        const uint64_t age_ns = part->last_ns - MIN(MAX(launch->row.time_ns, last_launch_ns(part)), part->last_ns);
        const struct kernel *oldest = launch->shape->kernel;
        /* A copy or memset may only lack its times, so it counts only when other launches are behind it. */
        if ((oldest->kind == KIND_KERNEL || launch->row.count > 1) && age_ns && age_ns >= ending.pending_ns) {
            ending.pending = oldest;
            ending.pending_ns = age_ns;
        }
    }
    return ending;
}

/* Whether the recording has the last call that the process ever made. */
static bool is_trusted(const struct ending *ending) {
    return ending->pause_ns || ending->has_exited;
}

/* The processes that a call needs, as struct member. */
struct partners {
    const struct member *first, *end;
    struct member peer;
};

static void find_partners(const struct nccl_call *call, struct partners *partners) {
    const GArray *members = call->seat.communicator->members;
    partners->peer = (struct member){communicator_part(call->seat.communicator, call->peer), call->peer};
    partners->first = flow_has_peer(call->flow) ? &partners->peer : (const void *)members->data;
    partners->end = partners->first + (flow_has_peer(call->flow) ? partners->peer.part != NULL : members->len);
}

/* Whether a process that the call needs is known never to have made its own. */
static bool is_unanswered(struct finder *finder, const struct nccl_call *call) {
    const struct channel channel = channel_of(call);
    const uint32_t key[] = {channel.communicator, channel.sender, channel.receiver, call->flow == FLOW_SEND};
    const unsigned index = index_of_key(&finder->channels, key, sizeof key, NULL);
    if (index == finder->frontiers->len) {
        uint64_t frontier = UINT64_MAX;
        struct partners partners;
        find_partners(call, &partners);
        for (const struct member *member = partners.first; member < partners.end; member++)
            if (is_trusted(&finder->endings[member->part->index]))
                frontier = MIN(frontier, meetings_reached(finder->meetings, call, member->part));
        g_array_append_val(finder->frontiers, frontier);
    }
    return call->sequence > g_array_index(finder->frontiers, uint64_t, index);
}

/* A root's broadcast or a send may end without its partner, because NCCL buffers small messages. One that ended after a
 * long time was aborted, as by PyTorch's watchdog. */
static bool cannot_pass(const struct nccl_call *call) {
    return call->size_bytes && (call->flow == FLOW_ALL || call->flow == FLOW_RECEIVE ||
                                (call->has_ended ? call->longest_ns >= LEAST_STILL_NS : call->batch != 0));
}

static bool launches_kernel(const struct nccl_call *call) {
    return call->batch && !call->is_captured && call->size_bytes &&
           !(call->seat.communicator && call->seat.communicator->rank_count == 1);
}

/* The batch of a graph that earlier ran this kernel, if there is only one. */
static const struct nccl_call *find_captured(const struct traffic *traffic, const struct kernel *kernel) {
    const struct nccl_call *found = NULL;
    ARRAY_FOREACH(traffic->exchanges, const struct exchange, exchange) {
        if (!exchange->replay || exchange->kernel != kernel || !exchange->call_count)
            continue;
        if (found && found != exchange->calls)
            return NULL;
        found = exchange->calls;
    }
    return found;
}

/* The earliest call that cannot end: one that a partner never made or, while a kernel is unfinished, the first after
 * the last that ended. CUPTI tells of no kernel behind an unfinished one. */
static const struct nccl_call *find_stuck_call(struct finder *finder, const struct traffic *traffic) {
    const struct ending *ending = &finder->endings[traffic->part->index];
    const struct nccl_call *unanswered = NULL, *unfinished = NULL;
    ARRAY_FOREACH(traffic->calls, const struct nccl_call, call) {
        if (call->has_ended && !call->is_captured)
            unfinished = NULL;
        else if (!unfinished && ending->pending && launches_kernel(call))
            unfinished = call;
        const bool is_earlier = !unanswered || (call->batch && !unanswered->batch);
        if (is_earlier && !call->is_captured && call_is_numbered(call) && cannot_pass(call) &&
            is_unanswered(finder, call))
            unanswered = call;
    }
    if (unanswered && (!unfinished || unanswered->batch <= unfinished->batch))
        return unanswered;
    /* A graph that was launched before that call may be what is stuck. NCCL names a kernel after its first operation.
     */
    const struct nccl_call *captured = ending->pending ? find_captured(traffic, ending->pending) : NULL;
    const bool is_other =
        unfinished && captured &&
        !strstr(ending->pending->name, flow_has_peer(unfinished->flow) ? "SendRecv" : unfinished->operation);
    return unfinished && !is_other ? unfinished : captured;
}

static struct stuck_rank examine(struct finder *finder, struct part *part) {
    const struct ending *ending = &finder->endings[part->index];
    struct stuck_rank rank = {part,
                              ending->has_exited ? RANK_EXITED
                              : ending->pause_ns ? RANK_ABSENT
                                                 : RANK_LOST,
                              .kernel = ending->pending, .still_ns = ending->pause_ns};
    if (ending->pending && ending->pending_ns < LEAST_STILL_NS / 2)
        return rank;
    rank.still_ns =
        ending->pending ? MIN(ending->pause_ns, ending->pending_ns) : ending->pause_ns * !ending->has_exited;
    if (ending->pending) {
        rank.state = ending->pending->work == WORK_COMPUTE ? RANK_HELD : RANK_WAITING;
        if (rank.state == RANK_HELD)
            return rank;
    }
    if (!is_trusted(ending))
        return rank;
    OWNED(traffic) traffic = traffic_read(finder->meetings->catalog, finder->meetings->communicators, part, NULL);
    const struct nccl_call *call = find_stuck_call(finder, traffic);
    if (call) {
        rank.state = RANK_WAITING;
        rank.call = *call;
    }
    return rank;
}

static void stuck_collective_clear(void *pointer) {
    g_ptr_array_unref(((struct stuck_collective *)pointer)->waiting);
    g_ptr_array_unref(((struct stuck_collective *)pointer)->absent);
}

static bool is_in_same_call(const struct stuck_rank *a, const struct stuck_rank *b) {
    return a->state == RANK_WAITING && call_is_numbered(&a->call) && a->call.sequence == b->call.sequence &&
           memcmp((struct channel[]){channel_of(&a->call)}, (struct channel[]){channel_of(&b->call)},
                  sizeof(struct channel)) == 0;
}

/* A partner has arrived if it waits in the same call, or made that call and got past it. One that waits elsewhere may
 * have made the call too, but then its GPU has not come to it. */
static void find_absent(const struct finder *finder, struct stuck_collective *collective) {
    const struct nccl_call *call = &collective->first->call;
    if (!call_is_numbered(call))
        return;
    struct partners partners;
    find_partners(call, &partners);
    collective->unrecorded_count = (flow_has_peer(call->flow) ? 1 : call->seat.communicator->rank_count) -
                                   (uint64_t)(partners.end - partners.first);
    for (const struct member *member = partners.first; member < partners.end; member++) {
        const struct stuck_rank *other = finder->endings[member->part->index].stuck;
        if (other == collective->first || is_in_same_call(other, collective->first))
            continue;
        const bool has_called =
            !call->is_captured && meetings_reached(finder->meetings, call, member->part) >= call->sequence;
        const bool is_behind =
            other->state == RANK_HELD || other->state == RANK_LOST ||
            (other->state == RANK_WAITING && other->kernel &&
             !(other->call.seat.communicator == call->seat.communicator && !flow_has_peer(call->flow) &&
               !flow_has_peer(other->call.flow) && other->call.sequence > call->sequence));
        if (!has_called || is_behind)
            g_ptr_array_add(collective->absent, member->part);
    }
}

static void group_by_collective(const struct finder *finder, struct hang *hang) {
    CLEANUP(intern_free) struct intern keys = {0};
    ARRAY_FOREACH(hang->ranks, const struct stuck_rank, rank) {
        if (rank->state != RANK_WAITING)
            continue;
        const struct nccl_call *call = &rank->call;
        const struct channel channel = call_is_numbered(call) ? channel_of(call) : (struct channel){0};
        const uint64_t key[] = {channel.communicator, channel.sender,
                                channel.receiver,     call->sequence,
                                call->size_bytes,     (uintptr_t)(call->operation ?: rank->kernel->name)};
        const unsigned index = index_of_key(&keys, key, sizeof key, NULL);
        if (index == hang->collectives->len) {
            struct stuck_collective new = {rank, g_ptr_array_new(), g_ptr_array_new(), 0};
            find_absent(finder, &new);
            g_array_append_val(hang->collectives, new);
        }
        g_ptr_array_add(g_array_index(hang->collectives, struct stuck_collective, index).waiting, rank->part);
    }
}

/* The first of its absent ranks that waits for nobody itself, and so is a cause of the hang; or NULL. */
static struct stuck_rank *find_culprit(const struct finder *finder, const struct stuck_collective *collective) {
    POINTERS_FOREACH(collective->absent, const struct part, part)
        if (finder->endings[part->index].stuck->state != RANK_WAITING)
            return finder->endings[part->index].stuck;
    return NULL;
}

/* 0 when it waits for such ranks only, 1 when it waits for others too, and 2 when it waits for none of them. */
static int distance_from_cause(const struct finder *finder, const struct stuck_collective *collective) {
    bool has_waiting = false;
    POINTERS_FOREACH(collective->absent, const struct part, part)
        has_waiting |= finder->endings[part->index].stuck->state == RANK_WAITING;
    return find_culprit(finder, collective) ? has_waiting : 2;
}

static int compare_blame(const void *left, const void *right, void *finder) {
    return COMPARE(distance_from_cause(finder, left), distance_from_cause(finder, right));
}

static char *describe_rank(const struct meetings *meetings, struct doing *doing, const struct stuck_rank *rank) {
    if (rank->state == RANK_WAITING && !rank->call.operation)
        return g_strdup_printf("was waiting in the kernel %.*s", (int)strcspn(rank->kernel->name, "("),
                               rank->kernel->name);
    if (rank->state == RANK_WAITING) {
        g_autofree char *call = call_describe(meetings->communicators, &rank->call);
        if (rank->call.is_captured || !rank->call.sequence)
            return g_strdup_printf("was waiting in %s%s", call, rank->call.is_captured ? " (in a graph)" : "");
        return g_strdup_printf("was waiting in %s (number %s)", call, units_count(rank->call.sequence).text);
    }
    if (rank->state == RANK_HELD && rank->kernel->kind != KIND_KERNEL)
        return g_strdup_printf("had launches behind a %.200s that was not seen to end", rank->kernel->name);
    if (rank->state == RANK_HELD)
        return g_strdup_printf("had not finished the kernel %.200s", rank->kernel->name);
    if (rank->state != RANK_ABSENT)
        return g_strdup(rank->state == RANK_EXITED ? "had exited" : "had stopped recording, and may have crashed");
    OWNED(doing_account) account = doing_account_new(doing);
    const uint64_t end_ns = rank->part->last_ns;
    doing_add(account, rank->part, 0, end_ns - MIN(MIN(rank->still_ns, SAMPLED_NS), end_ns), end_ns);
    g_autofree char *cpu = lateness_describe_cpu(account);
    return g_strconcat("was ", cpu ?: "in no collective", NULL);
}

static char *describe_collective(const struct finder *finder, const struct stuck_collective *collective) {
    const struct communicators *communicators = finder->meetings->communicators;
    const struct stuck_rank *first = collective->first;
    g_autofree char *waiting = communicators_describe(communicators, collective->waiting);
    g_autofree char *absent = communicators_describe(communicators, collective->absent);
    GString *text = g_string_new(NULL);
    if (*absent)
        g_string_append_printf(text, "Rank%s %s never arrived: at the end, rank", units_plural(collective->absent->len),
                               absent);
    else
        g_string_append(text, "At the end, rank");
    const bool is_one = collective->waiting->len == 1;
    g_string_append_printf(text, "%s %s %s%s", is_one ? "" : "s", waiting, is_one ? "was" : "were",
                           first->text + strlen("was"));
    if (first->still_ns)
        g_string_append_printf(text, " for at least %s", units_time((double)first->still_ns).text);
    if (*absent) {
        const struct stuck_rank *other =
            find_culprit(finder, collective)
                ?: finder->endings[((struct part *)collective->absent->pdata[0])->index].stuck;
        g_string_append_printf(text, ", while rank %s %s", rank_name(communicators, other->part), other->text);
    }
    if (collective->unrecorded_count)
        g_string_append_printf(text, ". The recording lacks %s of its ranks",
                               units_count(collective->unrecorded_count).text);
    else if (!*absent && call_is_numbered(&first->call) && !finder->meetings->disagreements->len)
        g_string_append(text, ". Every rank had arrived, so look at the network and at NCCL's log");
    return g_string_free(g_string_append_c(text, '.'), false);
}

static double aligned_end_ns(const struct meetings *meetings, const struct part *part) {
    const double offset_ns = meetings_offset_ns(meetings, part, meetings->parts->pdata[0]);
    return (double)(part->last_ns - meetings->catalog->recording->first_ns) - (isnan(offset_ns) ? 0 : offset_ns);
}

/* A process goes on after a recording of some windows has ended. If another made a call later than that, this one may
 * have too. */
static void distrust_early_ends(const struct meetings *meetings, struct ending *endings) {
    double last_call_ns = -INFINITY;
    POINTERS_FOREACH(meetings->parts, const struct part, part)
        last_call_ns = MAX(last_call_ns, aligned_end_ns(meetings, part) - (double)endings[part->index].pause_ns);
    POINTERS_FOREACH(meetings->parts, const struct part, part)
        if (part->has_ending && !endings[part->index].has_exited && aligned_end_ns(meetings, part) < last_call_ns)
            endings[part->index].pause_ns = 0;
}

static void find_stuck(struct hang *hang, const struct meetings *meetings, struct origins *origins) {
    const struct recording *recording = meetings->catalog->recording;
    g_autofree struct ending *endings = g_new0(struct ending, recording->parts->len);
    g_autoptr(GArray) frontiers = g_array_new(false, false, sizeof(uint64_t));
    struct finder finder = {meetings, endings, .frontiers = frontiers};
    const GPtrArray *members = meetings->parts;
    POINTERS_FOREACH(members, struct part, part)
        endings[part->index] = read_ending(meetings->catalog, part);
    distrust_early_ends(meetings, endings);
    g_array_set_size(hang->ranks, members->len);
    for (unsigned i = 0; i < members->len; i++) {
        struct part *part = members->pdata[i];
        endings[part->index].stuck = &g_array_index(hang->ranks, struct stuck_rank, i);
        *endings[part->index].stuck = examine(&finder, part);
    }
    intern_free(&finder.channels);
    group_by_collective(&finder, hang);
    if (!hang->collectives->len) {
        g_array_set_size(hang->ranks, 0);
        return;
    }
    g_array_sort_with_data(hang->collectives, compare_blame, &finder);
    OWNED(doing) doing = doing_new(recording, origins);
    ARRAY_FOREACH(hang->ranks, struct stuck_rank, rank)
        rank->text = describe_rank(meetings, doing, rank);
    /* After a disagreement, the ranks wait wherever that has left them. */
    const unsigned count = hang->disagreement ? 0 : MIN(hang->collectives->len, MAX_WARNED_COLLECTIVES);
    for (unsigned i = 0; i < count; i++)
        g_ptr_array_add(hang->warnings,
                        describe_collective(&finder, &g_array_index(hang->collectives, struct stuck_collective, i)));
}

static bool may_hang(const struct meetings *meetings) {
    POINTERS_FOREACH(meetings->parts, const struct part, part)
        if (!part->has_ending)
            return true;
    return meetings_are_uneven(meetings);
}

struct hang *hang_new(const struct meetings *meetings, struct origins *origins) {
    struct hang *hang = g_new(struct hang, 1);
    *hang = (struct hang){g_array_new(false, false, sizeof(struct stuck_rank)),
                          g_array_new(false, false, sizeof(struct stuck_collective)),
                          .warnings = g_ptr_array_new_with_free_func(g_free)};
    g_array_set_clear_func(hang->collectives, stuck_collective_clear);
    if (meetings->disagreements->len) {
        hang->disagreement =
            disagreement_describe(meetings, (const void *)meetings->disagreements->data, &hang->skipper);
        g_ptr_array_add(hang->warnings, g_strdup(hang->disagreement));
    }
    if (may_hang(meetings))
        find_stuck(hang, meetings, origins);
    return hang;
}

void hang_free(struct hang *hang) {
    ARRAY_FOREACH(hang->ranks, struct stuck_rank, rank)
        g_free(rank->text);
    g_array_unref(hang->ranks);
    g_array_unref(hang->collectives);
    g_free(hang->disagreement);
    g_ptr_array_unref(hang->warnings);
    g_free(hang);
}
