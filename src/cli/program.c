#include "cli/program.h"

#include "base/macros.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>

static sigset_t held_signals(void) {
    static const int numbers[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                  SIGUSR2, SIGALRM, SIGXCPU, SIGPIPE, SIGCHLD};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        sigaddset(&set, numbers[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(&set, number);
    return set;
}

static const char *advise_on_name(const char *name, bool exists) {
    if (exists)
        return ". For the file in this folder, put ./ before it";
    if (g_regex_match_simple("^\\w+=", name, G_REGEX_RAW, 0))
        return ". Set variables before `kerntap`";
    return strchr(name, ' ') ? ". Give the program and its arguments as separate words, or use sh -c" : "";
}

int program_check(const char *name, GError **error) {
    g_autofree char *path = g_find_program_in_path(name);
    if (path)
        return 0;
    const bool exists = g_file_test(name, G_FILE_TEST_EXISTS);
    if (exists && strchr(name, '/')) {
        (void)FAIL(error, "cannot run %s: it is not an executable file", name);
        return EXIT_CANNOT_RUN;
    }
    (void)FAIL(error, "cannot run %s: not found%s", name, advise_on_name(name, exists));
    return EXIT_NOT_FOUND;
}

G_GNUC_NORETURN static void become_program(const struct program *program, char **arguments, char **environment,
                                           int start_fd, int failure_fd) {
    char go;
    if (read(start_fd, &go, 1) == 1) {
        sigprocmask(SIG_SETMASK, &program->original_mask, NULL);
        execvpe(arguments[0], arguments, environment);
    }
    const int cause = errno;
    (void)!write(failure_fd, &cause, sizeof cause);
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

bool program_create(struct program *program, char **arguments, char **environment, GError **error) {
    int start[2], failure[2];
    if (pipe2(start, O_CLOEXEC) != 0 || pipe2(failure, O_CLOEXEC) != 0)
        return FAIL(error, "cannot start %s: %s", arguments[0], g_strerror(errno));
    const sigset_t held = held_signals();
    sigprocmask(SIG_BLOCK, &held, &program->original_mask);
    /* With SIGCHLD ignored we could not learn the exit status. The program inherits the setting that we did. */
    void (*const inherited)(int) = signal(SIGCHLD, SIG_DFL);
    program->name = arguments[0];
    program->pid = fork();
    if (program->pid == 0) {
        signal(SIGCHLD, inherited);
        close(start[1]);
        become_program(program, arguments, environment, start[0], failure[1]);
    }
    const int cause = errno;
    close(start[0]);
    close(failure[1]);
    program->start_fd = start[1];
    program->failure_fd = failure[0];
    return program->pid > 0 || FAIL(error, "cannot start %s: %s", arguments[0], g_strerror(cause));
}

/* The terminal signals the whole foreground group, so the program has those already. A hang-up goes to the session's
 * leader alone. */
static bool is_for_the_program(const siginfo_t *info, pid_t program) {
    if (info->si_signo == SIGCHLD || info->si_pid == program || info->si_pid == getpid())
        return false;
    return info->si_code != SI_KERNEL || info->si_signo == SIGALRM ||
           (info->si_signo == SIGHUP && getsid(0) == getpid());
}

int program_run(struct program *program, GError **error) {
    AUTO_CLOSE int start_fd = program->start_fd, failure_fd = program->failure_fd;
    int cause, status = 0;
    if (write(start_fd, "", 1) == 1 && read(failure_fd, &cause, sizeof cause) == sizeof cause)
        (void)FAIL(
            error, "cannot run %s: %s", program->name,
            cause == ENOENT
                ? "its interpreter was not found. In a script, check the #! line, and that lines end in LF, not CRLF"
                : g_strerror(cause));
    const sigset_t held = held_signals();
    while (waitpid(program->pid, &status, WNOHANG) == 0) {
        siginfo_t info;
        if (sigwaitinfo(&held, &info) > 0 && is_for_the_program(&info, program->pid))
            kill(program->pid, info.si_signo);
    }
    return status;
}

void program_release_signals(const struct program *program) {
    const sigset_t held = held_signals();
    while (sigtimedwait(&held, NULL, &(struct timespec){0}) > 0)
        continue;
    sigset_t mask = program->original_mask;
    sigaddset(&mask, SIGPIPE); /* a closed stderr must not change the exit status */
    sigprocmask(SIG_SETMASK, &mask, NULL);
}
