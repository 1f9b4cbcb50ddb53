/* Most cells are empty, so the outputs are cleared at the speed of memory, and then each box's
 * points, in ascending order, update their cells in place. */
#include "blocks/box_cells.h"
#include "blocks/fill.h"
#include "operator.h"

typedef struct pooling {
    pk_box_cells cells;
    pk_view features, pooled;
    int32_t *argmax;
    pk_reduction reduction;
    int64_t shares, share; /* a box's channels are this many items of this many channels */
    float *sums;           /* for 16-bit types: a share of each cell, for each worker */
} pooling;

/* One point's features arriving in its cell. */
typedef struct arrival {
    const char *from;
    char *to;
    float *sums;     /* NULL if they are kept in `to` */
    int32_t *argmax; /* or NULL */
    int64_t channels, from_stride, to_stride;
    int32_t row;
    bool is_first, is_last;
    int32_t divisor;
} arrival;

/* A maximum is NaN until it has met a number. */
PK_INLINE void raise_floats(const arrival *a, pk_type type) {
    const vm first = vi_eq(vi_splat(a->is_first), vi_splat(true));
    const vm last = vi_eq(vi_splat(a->is_last), vi_splat(true));
    for (int64_t c = 0; c < a->channels; c += PK_LANES) {
        const int64_t left = a->channels - c;
        char *to = a->to + c * a->to_stride;
        vf value = vf_load_elements(a->from + c * a->from_stride, type, a->from_stride, left);
        vf best = vf_select(first, vf_splat(NAN), vf_load_elements(to, type, a->to_stride, left));
        vm wins = vf_eq(value, value) & vm_not(vf_le(value, best));
        best = vf_select(wins, value, best);
        best = vf_select(last & vm_not(vf_eq(best, best)), vf_splat(0), best);
        vf_store_elements(to, type, a->to_stride, best, left);
        if (a->argmax)
            vi_store_first(a->argmax + c,
                           vi_select(wins, vi_splat(a->row), vi_load_first(a->argmax + c, left)),
                           left);
    }
}

PK_INLINE void add_floats(const arrival *a, pk_type type) {
    const vm first = vi_eq(vi_splat(a->is_first), vi_splat(true));
    for (int64_t c = 0; c < a->channels; c += PK_LANES) {
        const int64_t left = a->channels - c;
        char *to = a->to + c * a->to_stride;
        vf sum = vf_load_elements(a->from + c * a->from_stride, type, a->from_stride, left);
        if (type == PK_FLOAT32) {
            sum += vf_load_elements(to, type, a->to_stride, left);
        } else {
            sum += vf_select(first, vf_splat(0), vf_load(a->sums + c));
            vf_store(a->sums + c, sum);
        }
        vf_store_elements(to, type, a->to_stride, sum / (float)a->divisor, left);
    }
}

PK_INLINE void update_doubles(const arrival *a, bool is_max) {
    for (int64_t c = 0; c < a->channels; c++) {
        const double value = *(const pk_any_f64 *)(a->from + c * a->from_stride);
        pk_any_f64 *to = (pk_any_f64 *)(a->to + c * a->to_stride);
        if (!is_max) {
            *to = (*to + value) / a->divisor;
            continue;
        }
        double best = a->is_first ? NAN : *to;
        bool wins = value == value && !(value <= best);
        best = wins ? value : best;
        *to = a->is_last && best != best ? 0 : best;
        if (a->argmax && wins)
            a->argmax[c] = a->row;
    }
}

PK_INLINE int64_t sums_per_cell(const pooling *job) {
    return (job->share + PK_LANES - 1) & -PK_LANES;
}

/* `type` and `adjacent` are constants where speed matters. */
PK_INLINE void pool_points(const pooling *job, const pk_member_reader *reader,
                           const pk_located *found, int64_t count, int64_t channel, int worker,
                           pk_type type, bool adjacent) {
    const pk_view *from = &job->features, *to = &job->pooled;
    const int64_t each = job->cells.each, first_cell = reader->item * each;
    const int64_t row_stride = from->row_stride, cell_stride = to->sample_stride;
    const pk_reduction reduction = job->reduction;
    arrival a = {.channels = job->share,
                 .from_stride = adjacent ? pk_size_of(type) : from->channel_stride,
                 .to_stride = adjacent ? pk_size_of(type) : to->channel_stride};
    const char *features = pk_row(from, reader->cloud, 0) + channel * a.from_stride;
    char *pooled = pk_row(to, reader->cloud, reader->box) + channel * a.to_stride;
    /* The cleared outputs have mostly left the cache. */
    for (int64_t i = 0; PK_LANES > 1 && i < count; i++) {
        __builtin_prefetch(pooled + found->cells[i] * cell_stride, 1);
        if (job->argmax)
            __builtin_prefetch(job->argmax + (first_cell + found->cells[i]) * to->channels, 1);
    }
    for (int64_t i = 0; i < count; i++) {
        const int64_t cell = found->cells[i];
        const pk_cell_ends ends = job->cells.ends[first_cell + cell];
        a.row = found->rows[i];
        if (a.row > ends.last)
            continue;
        a.is_first = a.row == ends.first;
        a.is_last = a.row == ends.last;
        a.from = features + a.row * row_stride;
        a.to = pooled + cell * cell_stride;
        if (reduction == PK_REDUCE_MAX) {
            a.argmax =
                job->argmax ? job->argmax + (first_cell + cell) * to->channels + channel : NULL;
        } else {
            a.divisor = 1 + (a.is_last & (reduction == PK_REDUCE_MEAN)) *
                                (job->cells.counts[first_cell + cell] - 1);
            a.sums = pk_size_of(type) == 2 ? job->sums + (worker * each + cell) * sums_per_cell(job)
                                           : NULL;
        }
        if (type == PK_FLOAT64)
            update_doubles(&a, reduction == PK_REDUCE_MAX);
        else if (reduction == PK_REDUCE_MAX)
            raise_floats(&a, type);
        else
            add_floats(&a, type);
    }
}

PK_PHASE void pool_boxes(const pooling *job, pk_span span) {
    const pk_type type = job->pooled.type;
    const bool adjacent = PK_LANES > 1 && job->features.channel_stride == pk_size_of(type) &&
                          job->pooled.channel_stride == pk_size_of(type);
    pk_located found;
    for (int64_t item = span.begin; item < span.end; item++) {
        const int64_t channel = item % job->shares * job->share;
        pk_member_reader reader;
        if (!pk_open_members(&job->cells.members, item / job->shares, &reader))
            continue;
        for (int64_t count; (count = pk_locate_members(&job->cells, &reader, &found)) > 0;) {
            if (type == PK_FLOAT32 && adjacent)
                pool_points(job, &reader, &found, count, channel, span.worker, PK_FLOAT32, true);
            else if (type == PK_FLOAT16 && adjacent)
                pool_points(job, &reader, &found, count, channel, span.worker, PK_FLOAT16, true);
            else if (type == PK_FLOAT32)
                pool_points(job, &reader, &found, count, channel, span.worker, PK_FLOAT32, false);
            else
                pool_points(job, &reader, &found, count, channel, span.worker, type, false);
        }
    }
}

PK_OPERATOR(pk_roi_aware_pool,
            (ctx, points, features, boxes, cells, reduction, options, pooled, argmax),
            (pk_context * ctx, pk_view points, pk_view features, pk_view boxes,
             const int64_t cells[3], pk_reduction reduction,
             const pk_roi_aware_pool_options *options, pk_view pooled, pk_view argmax)) {
    const int64_t channels = features.channels;
    pooling job = {.reduction = reduction};
    if (!pk_check_regions(ctx, &points, &boxes) ||
        !pk_check_view(ctx, "features", &features, PK_FLOATS, PK_ANY_CHANNELS) ||
        !pk_check_same_rows(ctx, "features", &features, "points", &points) ||
        !pk_describe_box_cells(ctx, cells, reduction, options, &job.cells) ||
        !pk_check_pooled(ctx, "pooled", &pooled, PK_OUTPUT | PK_FLOATS, channels, &boxes,
                         &job.cells) ||
        !pk_check_same_type(ctx, "pooled", &pooled, "features", &features) ||
        !pk_check_pooled(ctx, "argmax", &argmax, PK_OUTPUT | PK_OPTIONAL | PK_INTEGERS, channels,
                         &boxes, &job.cells) ||
        !PK_REQUIRE(ctx, reduction == PK_REDUCE_MAX || !pk_is_given(&argmax),
                    "argmax is only for PK_REDUCE_MAX"))
        return ctx->status;

    /* A GPU's neighboring lanes take neighboring channels of one box. */
    job.shares = pk_is_gpu(ctx) ? channels : 1;
    job.share = pk_is_gpu(ctx) ? 1 : channels;
    pk_view winners;
    do {
        pk_reserve_box_cells(ctx, &points, &boxes, &job.cells);
        job.features = pk_bind(ctx, &features, PK_READ);
        job.pooled = pk_bind(ctx, &pooled, PK_WRITE);
        winners = pk_bind_dense(ctx, &argmax, PK_INT32, PK_WRITE);
        job.argmax = winners.data;
        if (pk_size_of(features.type) == 2 && reduction != PK_REDUCE_MAX) {
            const pk_batch batch = pk_batch_of(&boxes);
            int64_t slots = batch.clouds * pk_min(pk_most_rows(&batch), PK_BOXES_AT_ONCE);
            int64_t workers = pk_workers(ctx, pk_times(slots, job.shares));
            job.sums = pk_reserve(ctx, pk_times(workers, job.cells.each * sums_per_cell(&job)),
                                  sizeof(float));
        }
    } while (pk_reserve_again(ctx));
    if (!pk_start(ctx) || channels == 0)
        return ctx->status;

    pk_fill_bytes(ctx, &job.pooled, 0);
    pk_fill_bytes(ctx, &winners, 0xff);
    pk_index_regions(ctx, &job.cells.members.regions, &boxes, NULL);
    while (pk_count_next_cells(ctx, &job.cells))
        PK_LAUNCH(ctx, pool_boxes, &job, pk_member_slots(&job.cells.members) * job.shares,
                  2000 + 100 * (double)job.share);
    return pk_finish(ctx);
}
