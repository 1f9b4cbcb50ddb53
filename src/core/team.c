#define _POSIX_C_SOURCE 200809L
#include "core/team.h"

#include <time.h>

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>

/* libgomp's threads do not survive fork(), and the child's next team would wait for them forever.
 * The handler is set at load time because the program may have started those threads itself. */
static bool forked;

static void note_fork(void) { forked = true; }

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}

int pk_choose_threads(int wanted) {
    return wanted ? wanted : (int)pk_min(omp_get_max_threads(), PK_MAX_THREADS);
}

int pk_threads(const pk_context *ctx) { return forked ? 1 : ctx->threads; }

#else

int pk_choose_threads(int wanted) {
    (void)wanted;
    return 1;
}

int pk_threads(const pk_context *ctx) { return ctx->threads; }

#endif

double pk_wake_ns(int threads) { return 20000 + 500.0 * threads; }

int pk_threads_for(const pk_context *ctx, double total_ns) {
    return ctx && total_ns >= ctx->wake_ns ? pk_threads(ctx) : 1;
}

/* When other programs hold the cores, a team can wait a whole time slice for one member, and be a
 * hundred times slower than a single thread. So teams keep an account of the time they have saved,
 * and once it is overdrawn all work stays on one thread, for long enough that the loss is 4%. The
 * cores are the whole process's concern, so all contexts share the account. */
#define MOST_CREDIT_NS 8000000
#define PAUSE_PER_LOSS 25
#define LONGEST_PAUSE_NS 1000000000
static int64_t credit_ns = MOST_CREDIT_NS / 4, paused_until_ns;

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void pk_disband_team(const pk_team *team) {
    int64_t now = now_ns(), saved = team->busy_ns - (now - team->start_ns);
    int64_t credit = __atomic_load_n(&credit_ns, __ATOMIC_RELAXED) + saved;
    if (credit < -MOST_CREDIT_NS / 16) { /* more than waking a sleeping thread explains */
        int64_t pause = pk_min(-credit * PAUSE_PER_LOSS, LONGEST_PAUSE_NS);
        __atomic_store_n(&paused_until_ns, now + pause, __ATOMIC_RELAXED);
        credit = 0;
    }
    __atomic_store_n(&credit_ns, pk_min(credit, MOST_CREDIT_NS), __ATOMIC_RELAXED);
}

pk_team pk_plan_team(const pk_context *ctx, int64_t count, double item_ns) {
    pk_team team = {.count = count, .chunk = count, .threads = 1};
    if (count > 1)
        team.threads = pk_threads_for(ctx, (double)count * item_ns);
    if (team.threads > 1) {
        team.start_ns = now_ns();
        if (ctx->wake_ns > 0 && team.start_ns < __atomic_load_n(&paused_until_ns, __ATOMIC_RELAXED))
            team.threads = 1;
    }
    if (team.threads > 1) {
        /* Several chunks a thread even out items of unequal cost. Long ones end on a whole vector
         * and cache line. */
        team.chunk = pk_divide_up(count, 8 * (int64_t)team.threads);
        if (team.chunk > 64)
            team.chunk = (team.chunk + 15) & -16;
    }
    return team;
}

pk_member pk_join_team(pk_team *team) {
    return (pk_member){.span.worker = __atomic_fetch_add(&team->next_worker, 1, __ATOMIC_RELAXED),
                       .start_ns = now_ns(),
                       .callers_mode = pk_enter_default_float_mode()};
}

bool pk_take_span(pk_team *team, pk_member *member) {
    int64_t begin = team->chunk * __atomic_fetch_add(&team->next_chunk, 1, __ATOMIC_RELAXED);
    member->span.begin = begin;
    member->span.end = pk_min(begin + team->chunk, team->count);
    if (begin < team->count)
        return true;
    pk_restore_float_mode(&member->callers_mode);
    __atomic_fetch_add(&team->busy_ns, now_ns() - member->start_ns, __ATOMIC_RELAXED);
    return false;
}
