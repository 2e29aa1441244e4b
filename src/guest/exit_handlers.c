#include "guest/exit_handlers.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_handlers(void) {
    pthread_mutex_lock(&lock);
}

static void unlock_handlers(void) {
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void make_forks_wait(void) {
    pthread_atfork(lock_handlers, unlock_handlers, unlock_handlers);
}

void exit_handlers_add(void (*handler)(void)) {
    lock_handlers();
    atexit(handler);
    unlock_handlers();
}
