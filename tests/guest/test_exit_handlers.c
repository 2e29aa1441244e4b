#include "guest/exit_handlers.h"
#include "support/harness.h"

#include <stdatomic.h>
#include <sys/wait.h>

enum {
    HANDLER_COUNT = 200000,
    MOST_FORKS = 200,
    PATIENCE_S = 20
};

static pid_t parent;
static atomic_bool is_done;

/* A child has got past the lock by now, and need not run the other handlers. */
static void end_child(void) {
    if (getpid() != parent)
        _exit(EXIT_SUCCESS);
}

static void *add_handlers(G_GNUC_UNUSED void *nothing) {
    for (int i = 0; i < HANDLER_COUNT && !is_done; i++)
        exit_handlers_add(end_child);
    return NULL;
}

TEST(a_child_that_is_forked_while_handlers_are_added_can_exit) {
    parent = getpid();
    exit_handlers_add(end_child);
    GThread *adder = g_thread_new("adder", add_handlers, NULL);
    int status = 0;
    for (int i = 0; i < MOST_FORKS && status == 0; i++) {
        const pid_t child = fork();
        if (child == 0) {
            alarm(PATIENCE_S);
            exit(EXIT_FAILURE);
        }
        assert_int_equal(waitpid(child, &status, 0), child);
    }
    is_done = true;
    g_thread_join(adder);
    assert_int_equal(status, 0);
}
