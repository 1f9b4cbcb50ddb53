/* Phases on a GPU: one item at a time for each lane. src/backend.h documents the interface. */
#ifndef PK_OFFLOAD_LAUNCH_H
#define PK_OFFLOAD_LAUNCH_H

#include "core/batch.h"
#include "core/context.h"

/* With GCC an OpenMP thread is a warp and only `simd` reaches its lanes. With Clang a thread is a
 * lane and `simd` does nothing. Either way a team has PK_TEAM_LANES lanes. */
#define PK_TEAM_LANES 256
#ifdef __clang__
#define PK_TEAM_THREADS 256
#define PK_MAX_TEAMS 1024
#define PK_SIMD_CLAUSE
#else
#define PK_TEAM_THREADS 8
#define PK_MAX_TEAMS 128 /* above 1024 warps, libgomp reallocates their stacks at every launch */
#define PK_SIMD_CLAUSE simd
#endif

#define PK_PRAGMA_(...) _Pragma(#__VA_ARGS__)
#define PK_PRAGMA(...) PK_PRAGMA_(__VA_ARGS__)

static inline int64_t pk_workers(const pk_context *ctx, int64_t count) {
    (void)ctx;
    return pk_max(1, pk_min(count, (int64_t)PK_MAX_TEAMS * PK_TEAM_LANES));
}

static inline int64_t pk_parts(const pk_context *ctx, int64_t count, double item_ns) {
    (void)item_ns;
    return pk_workers(ctx, pk_divide_up(count, 64));
}

// clang-format off
/* Neighbouring lanes take neighbouring items, so that their memory accesses merge. The job is the
 * only thing mapped; the pointers in it are device pointers already. */
#define PK_LAUNCH(ctx, phase, job, item_count, item_ns)                                            \
    do {                                                                                           \
        (void)(item_ns);                                                                           \
        __typeof__(*(job)) pk_job_ = *(job);                                                       \
        const int64_t pk_count_ = (item_count);                                                    \
        const int pk_lanes_ = (int)pk_workers(ctx, pk_count_), pk_device_ = (ctx)->device;         \
        const int pk_teams_ = (int)pk_divide_up(pk_lanes_, PK_TEAM_LANES);                         \
        if (pk_count_ > 0) {                                                                       \
            PK_PRAGMA(omp target teams distribute parallel for PK_SIMD_CLAUSE device(pk_device_)   \
                      num_teams(pk_teams_) thread_limit(PK_TEAM_THREADS) map(to : pk_job_))        \
            for (int pk_lane_ = 0; pk_lane_ < pk_lanes_; pk_lane_++)                               \
                for (int64_t pk_item_ = pk_lane_; pk_item_ < pk_count_; pk_item_ += pk_lanes_)     \
                    phase(&pk_job_, (pk_span){pk_item_, pk_item_ + 1, pk_lane_});                  \
        }                                                                                          \
    } while (0)

/* For work with serial steps, where a launch for each would cost too much. One team runs each item:
 *
 *     PK_FOR_EACH_TEAM(ctx, job, cloud, clouds) {
 *         for (int64_t step = 0; step < steps_of(&job, cloud); step++)
 *             PK_ON_EACH_LANE(lane) advance(&job, cloud, step, lane);
 *     }
 *
 * `job` is a variable. All the team's threads run the block and must take the same path through
 * it; they write memory only inside PK_ON_EACH_LANE, which ends in a barrier. */
#define PK_FOR_EACH_TEAM(ctx, job, item, item_count)                                               \
    const int64_t pk_count_ = (item_count);                                                        \
    const int pk_teams_ = (int)pk_max(1, pk_min(pk_count_, PK_MAX_TEAMS));                         \
    const int pk_device_ = (ctx)->device;                                                          \
    PK_PRAGMA(omp target teams distribute device(pk_device_) num_teams(pk_teams_)                  \
              thread_limit(PK_TEAM_THREADS) map(to : job))                                         \
    for (int64_t item = 0; item < pk_count_; item++)                                               \
        PK_PRAGMA(omp parallel)

#define PK_ON_EACH_LANE(lane)                                                                      \
    PK_PRAGMA(omp for PK_SIMD_CLAUSE) for (int lane = 0; lane < PK_TEAM_LANES; lane++)
// clang-format on

#endif
