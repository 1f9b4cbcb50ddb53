/* A context serves one call at a time, so each call borrows one from a pool that the GIL guards.
 * Unlike a context for each thread, a pool can bound the scratch memory that lies idle. */
#include "extension.h"

#ifdef _OPENMP
#include <omp.h>
#endif

#define MAX_IDLE_CONTEXTS 64

static lease idle[MAX_IDLE_CONTEXTS];
static int idle_count;
static size_t idle_bytes;
static int chosen_threads;

void choose_threads(int threads) { chosen_threads = threads; }

/* Asked on each call, because PyTorch and threadpoolctl change the default as a program runs. */
static int default_threads(void) {
#ifdef _OPENMP
    return omp_get_max_threads();
#else
    return 1;
#endif
}

static lease take_idle(void) {
    lease taken = idle[--idle_count];
    idle_bytes -= pk_arena_size(taken.context);
    return taken;
}

lease borrow_context(void) {
    lease borrowed = {.threads = chosen_threads ? chosen_threads : default_threads()};
    while (idle_count) {
        lease taken = take_idle();
        if (taken.threads == borrowed.threads)
            return taken;
        pk_destroy(taken.context);
    }
    pk_create(&(pk_context_options){.threads = chosen_threads}, &borrowed.context);
    return borrowed;
}

void return_context(lease borrowed) {
    size_t bytes = pk_arena_size(borrowed.context);
    if (idle_count == MAX_IDLE_CONTEXTS || bytes > MAX_IDLE_BYTES - idle_bytes) {
        pk_destroy(borrowed.context);
        return;
    }
    idle[idle_count++] = borrowed;
    idle_bytes += bytes;
}

size_t release_idle_contexts(void) {
    size_t bytes = idle_bytes;
    while (idle_count)
        pk_destroy(take_idle().context);
    return bytes;
}
