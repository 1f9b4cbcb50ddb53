#include "blocks/collect.h"
#include "blocks/gather.h"
#include "operator.h"

static bool check_reduction(pk_context *ctx, pk_reduction reduction, const pk_view *argmax) {
    return PK_REQUIRE(ctx, reduction >= PK_REDUCE_SUM && reduction <= PK_REDUCE_MAX,
                      "reduction must be PK_REDUCE_SUM, PK_REDUCE_MEAN or PK_REDUCE_MAX") &&
           PK_REQUIRE(ctx, reduction == PK_REDUCE_MAX || !pk_is_given(argmax),
                      "argmax is only for PK_REDUCE_MAX");
}

PK_OPERATOR(pk_scatter, (ctx, features, voxel_numbers, reduction, reduced, argmax),
            (pk_context * ctx, pk_view features, pk_view voxel_numbers, pk_reduction reduction,
             pk_view reduced, pk_view argmax)) {
    if (!pk_check_view(ctx, "features", &features, PK_FLOATS, PK_ANY_CHANNELS) ||
        !pk_check_view(ctx, "voxel_numbers", &voxel_numbers, PK_INTEGERS, 1) ||
        !pk_check_same_rows(ctx, "voxel_numbers", &voxel_numbers, "features", &features) ||
        !check_reduction(ctx, reduction, &argmax) ||
        !pk_check_view(ctx, "reduced", &reduced, PK_OUTPUT | PK_FLOATS, features.channels) ||
        !pk_check_same_type(ctx, "reduced", &reduced, "features", &features) ||
        !pk_check_same_clouds(ctx, "reduced", &reduced, "features", &features) ||
        !pk_check_view(ctx, "argmax", &argmax, PK_OUTPUT | PK_INTEGERS | PK_OPTIONAL,
                       features.channels) ||
        !pk_check_same_rows(ctx, "argmax", &argmax, "reduced", &reduced))
        return ctx->status;

    pk_collection voxels;
    int64_t *fault;
    do {
        pk_view from = pk_bind(ctx, &features, PK_READ), to = pk_bind(ctx, &reduced, PK_WRITE);
        pk_view numbers = pk_bind_dense(ctx, &voxel_numbers, PK_INT32, PK_READ);
        voxels = pk_reserve_collection(ctx, &from, &numbers, (pk_fold)reduction, &to);
        voxels.segments.winners = pk_bind_dense(ctx, &argmax, PK_INT32, PK_WRITE).data;
        fault = pk_reserve(ctx, 1, sizeof *fault);
    } while (pk_reserve_again(ctx));
    if (!pk_start(ctx) || !pk_check_indices(ctx, "voxel_numbers", &voxels.indices,
                                            pk_batch_of(&voxels.segments.to), fault))
        return ctx->status;

    pk_collect(ctx, &voxels);
    return pk_finish(ctx);
}

typedef struct counting {
    pk_batch points, voxels;
    const int32_t *numbers;
    int32_t *counts;
} counting;

PK_PHASE void clear_counts(const counting *job, pk_span span) {
    int32_t *counts = job->counts;
    for (int64_t voxel = span.begin; voxel < span.end; voxel++)
        counts[voxel] = 0;
}

/* A span of all the points has the counters to itself. */
PK_PHASE void count_points(const counting *job, pk_span span) {
    const bool alone = span.end - span.begin == job->points.total;
    PK_FOR_EACH_PIECE (piece, &job->points, span) {
        const int32_t *numbers = job->numbers + piece.first;
        int32_t *counts = job->counts + pk_first_item(&job->voxels, piece.cloud);
        for (int64_t row = piece.begin; row < piece.end; row++) {
            if (numbers[row] >= 0 && alone)
                counts[numbers[row]]++;
            else if (numbers[row] >= 0)
                pk_atomic_add(&counts[numbers[row]], 1);
        }
    }
}

PK_OPERATOR(pk_scatter_gradient,
            (ctx, reduced_gradient, voxel_numbers, argmax, reduction, feature_gradient),
            (pk_context * ctx, pk_view reduced_gradient, pk_view voxel_numbers, pk_view argmax,
             pk_reduction reduction, pk_view feature_gradient)) {
    const int64_t channels = reduced_gradient.channels;
    if (!pk_check_view(ctx, "reduced_gradient", &reduced_gradient, PK_FLOATS, PK_ANY_CHANNELS) ||
        !check_reduction(ctx, reduction, &argmax) ||
        !pk_check_view(ctx, "argmax", &argmax,
                       PK_INTEGERS | (reduction == PK_REDUCE_MAX ? 0 : PK_OPTIONAL), channels) ||
        !pk_check_same_rows(ctx, "argmax", &argmax, "reduced_gradient", &reduced_gradient) ||
        !pk_check_view(ctx, "feature_gradient", &feature_gradient, PK_OUTPUT | PK_FLOATS,
                       channels) ||
        !pk_check_same_type(ctx, "feature_gradient", &feature_gradient, "reduced_gradient",
                            &reduced_gradient) ||
        !pk_check_same_clouds(ctx, "feature_gradient", &feature_gradient, "reduced_gradient",
                              &reduced_gradient) ||
        !pk_check_view(ctx, "voxel_numbers", &voxel_numbers, PK_INTEGERS, 1) ||
        !pk_check_same_rows(ctx, "voxel_numbers", &voxel_numbers, "feature_gradient",
                            &feature_gradient))
        return ctx->status;

    /* Each point's list is its one voxel. */
    const pk_fold fold = reduction == PK_REDUCE_MAX    ? PK_FOLD_WON
                         : reduction == PK_REDUCE_MEAN ? PK_FOLD_DIVIDED
                                                       : PK_FOLD_SUM;
    pk_view numbers;
    pk_segments shares;
    int32_t *counts;
    int64_t *fault;
    do {
        pk_view from = pk_bind(ctx, &reduced_gradient, PK_READ);
        pk_view to = pk_bind(ctx, &feature_gradient, PK_WRITE);
        numbers = pk_bind_dense(ctx, &voxel_numbers, PK_INT32, PK_READ);
        shares = pk_reserve_segments(ctx, &from, fold, &to);
        shares.members = numbers.data;
        shares.length = 1;
        shares.winners = pk_bind_dense(ctx, &argmax, PK_INT32, PK_READ).data;
        shares.counts = counts =
            pk_reserve(ctx, fold == PK_FOLD_DIVIDED ? pk_total_rows(&from) : 0, sizeof *counts);
        fault = pk_reserve(ctx, 1, sizeof *fault);
    } while (pk_reserve_again(ctx));
    if (!pk_start(ctx) ||
        !pk_check_indices(ctx, "voxel_numbers", &numbers, pk_batch_of(&shares.from), fault))
        return ctx->status;

    if (fold == PK_FOLD_DIVIDED) {
        /* With no time given, a CPU keeps to one thread: atomics would cost it more than it gains.
         */
        counting job = {pk_batch_of(&numbers), pk_batch_of(&shares.from), numbers.data, counts};
        PK_LAUNCH(ctx, clear_counts, &job, job.voxels.total, 0);
        PK_LAUNCH(ctx, count_points, &job, job.points.total, 0);
    }
    pk_reduce_segments(ctx, &shares);
    return pk_finish(ctx);
}
