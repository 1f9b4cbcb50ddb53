/* Living inside someone else's process: its memory, threads, forks and floating-point mode. */
#include <fenv.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/context.h"
#include "support/sweep.h"

enum { POINTS = 1200, K = 4 };

typedef struct result {
    pk_status status;
    int32_t indices[POINTS][K];
    float distances[POINTS][K];
} result;

/* So close together that their squared distances are subnormal. */
static float points[POINTS][3];
static result expected;

static void search_in(pk_context *ctx, int64_t rows, result *found) {
    pk_view cloud = pk_points(points, rows, sizeof *points);
    found->status = pk_nearest_neighbors(ctx, cloud, cloud, K, NULL,
                                         pk_array(found->indices, PK_INT32, rows, K),
                                         pk_array(found->distances, PK_FLOAT32, rows, K));
}

static bool is_expected(const result *found) {
    return !memcmp((const char *)found, (const char *)&expected, sizeof expected);
}

static bool finds_expected(int threads) {
    result *found = calloc(1, sizeof *found);
    pk_context *ctx = NULL;
    bool right = found && pk_create(&(pk_context_options){.threads = threads}, &ctx) == PK_OK;
    if (right) {
        ctx->wake_ns = 0;
        search_in(ctx, POINTS, found);
        right = is_expected(found);
    }
    pk_destroy(ctx);
    free(found);
    return right;
}

static void set_up(void) {
    rng source = {1};
    for (int i = 0; i < 3 * POINTS; i++)
        points[i / 3][i % 3] = (float)random_between(&source, 0, 1e-19);
    pk_context *ctx = NULL;
    expect_ok(NULL, pk_create(&(pk_context_options){.threads = 1}, &ctx));
    search_in(ctx, POINTS, &expected);
    cr_assert(expected.status == PK_OK && fpclassify(expected.distances[0][1]) == FP_SUBNORMAL);
    pk_destroy(ctx);
}

TestSuite(embedding, .init = set_up);

Test(embedding, any_thread_count_gives_the_same_bits) {
    cr_assert(finds_expected(3) && finds_expected(7) && finds_expected(64));
}

static void *search_on_thread(void *right) {
    *(bool *)right = finds_expected(2);
    return NULL;
}

Test(embedding, separate_contexts_run_on_separate_threads) {
    pthread_t threads[3];
    bool right[3] = {false};
    for (int i = 0; i < 3; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, search_on_thread, &right[i]), 0);
    for (int i = 0; i < 3; i++)
        cr_assert(pthread_join(threads[i], NULL) == 0 && right[i]);
}

/* A nested region is granted one thread of the four that it asks for. */
Test(embedding, a_call_from_the_callers_parallel_region_is_right) {
    bool right = true;
#pragma omp parallel num_threads(2) reduction(&& : right)
    right = finds_expected(4);
    cr_assert(right);
}

Test(embedding, a_forked_child_does_not_wait_for_its_parents_threads) {
    cr_assert(finds_expected(2));
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(!finds_expected(2));
    }
    int status = -1;
    cr_assert(waitpid(child, &status, 0) == child && status == 0);
}

static void flush_to_zero_and_round_up(void) {
    fenv_t mode;
    fegetenv(&mode);
#if defined(__x86_64__)
    mode.__mxcsr |= 0x8040;
#elif defined(__aarch64__)
    mode.__fpcr |= 1U << 24;
#endif
    fesetenv(&mode);
    fesetround(FE_UPWARD);
}

static bool rounds_up(void) {
    volatile float tiny = 1e-20F;
    return 1 + tiny > 1;
}

Test(embedding, the_callers_floating_point_mode_changes_nothing_and_survives) {
    flush_to_zero_and_round_up();
#pragma omp parallel num_threads(3)
    flush_to_zero_and_round_up();
    bool right = finds_expected(1) && finds_expected(3);
#pragma omp parallel num_threads(3) reduction(&& : right)
    right = rounds_up();
    cr_assert(right);
}

typedef struct ledger {
    int allowed, made, live;
} ledger;

static void *allocate(void *user, size_t size) {
    ledger *books = user;
    if (books->made == books->allowed)
        return NULL;
    books->made++;
    books->live++;
    return malloc(size);
}

static void release(void *user, void *memory) {
    ((ledger *)user)->live--;
    free(memory);
}

Test(embedding, each_allocation_may_fail_and_a_second_frame_makes_none) {
    static result found, untouched;
    ledger books = {0};
    pk_context *ctx = NULL;
    const pk_context_options options = {.allocator = {allocate, release, &books}};
    cr_assert_eq(pk_create(&options, &ctx), PK_ERROR_MEMORY);
    books.allowed++;
    expect_ok(NULL, pk_create(&options, &ctx));
    for (int64_t rows = POINTS / 4; rows <= POINTS;
         rows *= 4) { /* the scratch begins, then grows */
        memset(&found, 0, sizeof found);
        search_in(ctx, rows, &found);
        cr_assert(found.status == PK_ERROR_MEMORY && strstr(pk_error(ctx), "out of memory"));
        cr_assert_arr_eq(found.indices, untouched.indices, sizeof found.indices);
        books.allowed++;
        search_in(ctx, rows, &found);
        cr_assert_eq(found.status, PK_OK);
    }
    search_in(ctx, POINTS, &found);
    cr_assert(is_expected(&found));
    pk_destroy(ctx);
    cr_assert_eq(books.live, 0);
}

/* Thresholds inside the operators choose their methods by size; none may make the scratch shrink.
 */
static size_t scratch_for(pk_backend backend, int which, int64_t rows) {
    pk_context *ctx = NULL;
    expect_ok(
        NULL,
        pk_create(&(pk_context_options){.backend = backend, .threads = 3, .measure = true}, &ctx));
    const pk_view cloud = pk_array(NULL, PK_FLOAT32, rows, 3),
                  boxes = pk_boxes(NULL, rows, PK_Z_CENTER);
    const pk_view column = pk_array(NULL, PK_INT32, rows, 1),
                  slots = pk_array(NULL, PK_INT32, rows, K);
    const pk_view grouped = pk_grouped(NULL, PK_FLOAT32, rows, K, 3), none = pk_none();
    const pk_view one = pk_array(NULL, PK_INT32, 1, 1),
                  matrix = pk_array(NULL, PK_FLOAT32, rows, rows);
    const pk_status status =
        which == 0   ? pk_ball_query(ctx, cloud, cloud, 1, K, NULL, slots, none)
        : which == 1 ? pk_nearest_neighbors(ctx, cloud, cloud, K, NULL, slots, none)
        : which == 2 ? pk_farthest_point_sample(ctx, cloud, NULL, column)
        : which == 3 ? pk_group_gradient(ctx, grouped, slots, cloud)
        : which == 4 ? pk_top_k(ctx, matrix, K, slots, none)
        : which == 5 ? pk_unique_voxels(ctx, column, &(pk_unique_voxels_outputs){.order = column})
        : which == 6 ? pk_roi_point_pool(ctx, cloud, none, boxes, K, NULL, grouped, none, none)
        : which == 7 ? pk_box_overlap(ctx, boxes, boxes, NULL, matrix)
                     : pk_nms(ctx, boxes, none, none, 0.5F, NULL, column, one);
    expect_ok(ctx, status);
    size_t size = pk_arena_size(ctx);
    pk_destroy(ctx);
    return size;
}

Test(embedding, scratch_never_shrinks_as_sizes_grow) {
    FOR_EACH_CONTEXT (ctx) {
        for (int which = 0; which < 9; which++) {
            size_t smaller = 0;
            for (int64_t rows = 0; rows < 3000000; rows += 1 + rows / 8) {
                size_t size = scratch_for(pk_context_backend(ctx), which, rows);
                cr_assert_geq(size, smaller, "call %d at %ld rows", which, (long)rows);
                smaller = size;
            }
        }
    }
}

Test(embedding, a_context_stays_usable_after_its_arena_was_too_small) {
    static result found;
    pk_context *ctx = NULL;
    expect_ok(NULL, pk_create(&(pk_context_options){.measure = true}, &ctx));
    search_in(ctx, POINTS, &found);
    size_t size = pk_arena_size(ctx) - 1;
    pk_destroy(ctx);
    char *arena = test_memory(1, size + 1);
    expect_ok(NULL, pk_create(&(pk_context_options){.arena = arena + 1, .arena_size = size}, &ctx));
    search_in(ctx, POINTS, &found);
    cr_assert(found.status == PK_ERROR_MEMORY && strstr(pk_error(ctx), "1 bytes too small"));
    search_in(ctx, POINTS / 2, &found);
    cr_assert_eq(found.status, PK_OK);
    pk_destroy(ctx);
}
