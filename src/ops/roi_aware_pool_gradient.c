/* Each point visits its own boxes, so no two items write the same row. */
#include "blocks/box_cells.h"
#include "blocks/fill.h"
#include "blocks/segments.h"
#include "operator.h"

typedef struct spreading {
    pk_box_cells cells; /* without results where no cell's count matters */
    pk_view from, sums; /* the latter is dense, of pk_sum_type() */
    const int32_t *argmax;
    bool is_mean;
} spreading;

/* One cell's gradient on its way to one point. */
typedef struct transfer {
    const char *from;
    void *sums;
    const int32_t *argmax; /* or NULL */
    int64_t channels, stride;
    int32_t row, divisor;
} transfer;

PK_INLINE void add_floats(const transfer *t, pk_type type, int64_t stride) {
    float *sums = t->sums;
    for (int64_t c = 0; c < t->channels; c += PK_LANES) {
        const int64_t left = t->channels - c;
        vf value = vf_load_elements(t->from + c * stride, type, stride, left);
        if (t->argmax)
            value = vf_select(vi_eq(vi_load_first(t->argmax + c, left), vi_splat(t->row)), value,
                              vf_splat(0));
        else
            value /= (float)t->divisor;
        vf_store_first(sums + c, vf_load_first(sums + c, left) + value, left);
    }
}

PK_INLINE void add_doubles(const transfer *t) {
    for (int64_t c = 0; c < t->channels; c++)
        if (!t->argmax || t->argmax[c] == t->row)
            ((double *)t->sums)[c] += *(const pk_any_f64 *)(t->from + c * t->stride) / t->divisor;
}

/* For the points `row` + lane in the named lanes, whose cells in one box are `cells`. */
PK_INLINE void add_cells(const spreading *job, const pk_piece *piece, int64_t row, unsigned lanes,
                         int64_t box, int64_t box_item, const int32_t cells[PK_LANES]) {
    const pk_view *from = &job->from;
    const char *gradients = pk_row(from, piece->cloud, box);
    transfer t = {.channels = from->channels, .stride = from->channel_stride, .divisor = 1};
    for (; lanes; lanes &= lanes - 1) {
        const int lane = PK_LANES > 1 ? __builtin_ctz(lanes) : 0;
        const int64_t cell = box_item * job->cells.each + cells[lane];
        t.row = (int32_t)row + lane;
        if (job->cells.ends && t.row > job->cells.ends[cell].last)
            continue;
        if (job->is_mean)
            t.divisor = job->cells.counts[cell];
        t.argmax = job->argmax ? job->argmax + cell * t.channels : NULL;
        t.from = gradients + cells[lane] * from->sample_stride;
        t.sums = (char *)job->sums.data + (piece->first + t.row) * job->sums.row_stride;
        if (from->type == PK_FLOAT64)
            add_doubles(&t);
        else if (from->type == PK_FLOAT32 && t.stride == 4)
            add_floats(&t, PK_FLOAT32, 4);
        else
            add_floats(&t, from->type, t.stride);
    }
}

PK_PHASE void spread_gradients(const spreading *job, pk_span span) {
    const pk_regions *all = &job->cells.members.regions;
    pk_visit_arrays arrays = {0};
    PK_FOR_EACH_PIECE (piece, &all->point_batch, span) {
        const pk_cloud_regions cloud = pk_regions_of(all, piece.cloud);
        for (int64_t row = piece.begin; row < piece.end; row += PK_LANES) {
            pk_visit visit = pk_begin_visit(&all->points, pk_row(&all->points, piece.cloud, row),
                                            piece.end - row, &cloud, 0, cloud.words, &arrays);
            while (pk_next_region(&visit, &cloud)) {
                if (!vm_any(visit.inside))
                    continue;
                int32_t cells[PK_LANES];
                vi_store(cells,
                         pk_cell_in(&cloud.regions[visit.box], job->cells.along, visit.local));
                add_cells(job, &piece, row, vm_bits(visit.inside), visit.box,
                          cloud.first + visit.box, cells);
            }
        }
    }
}

PK_OPERATOR(pk_roi_aware_pool_gradient,
            (ctx, pooled_gradient, points, boxes, argmax, cells, reduction, options,
             feature_gradient),
            (pk_context * ctx, pk_view pooled_gradient, pk_view points, pk_view boxes,
             pk_view argmax, const int64_t cells[3], pk_reduction reduction,
             const pk_roi_aware_pool_options *options, pk_view feature_gradient)) {
    const int64_t channels = pooled_gradient.channels;
    const bool is_max = reduction == PK_REDUCE_MAX;
    spreading job = {.is_mean = reduction == PK_REDUCE_MEAN};
    if (!pk_check_regions(ctx, &points, &boxes) ||
        !pk_describe_box_cells(ctx, cells, reduction, options, &job.cells) ||
        !pk_check_pooled(ctx, "pooled_gradient", &pooled_gradient, PK_FLOATS, PK_ANY_CHANNELS,
                         &boxes, &job.cells) ||
        !PK_REQUIRE(ctx, is_max || !pk_is_given(&argmax), "argmax is only for PK_REDUCE_MAX") ||
        !pk_check_pooled(ctx, "argmax", &argmax, PK_INTEGERS | (is_max ? 0 : PK_OPTIONAL), channels,
                         &boxes, &job.cells) ||
        !pk_check_view(ctx, "feature_gradient", &feature_gradient, PK_OUTPUT | PK_FLOATS,
                       channels) ||
        !pk_check_same_type(ctx, "feature_gradient", &feature_gradient, "pooled_gradient",
                            &pooled_gradient) ||
        !pk_check_same_rows(ctx, "feature_gradient", &feature_gradient, "points", &points))
        return ctx->status;

    const bool counts_matter = job.is_mean || (!is_max && job.cells.cap < INT32_MAX);
    do {
        if (counts_matter)
            pk_reserve_box_cells(ctx, &points, &boxes, &job.cells);
        else
            job.cells.members.regions = pk_reserve_regions(ctx, &points, &boxes);
        job.from = pk_bind(ctx, &pooled_gradient, PK_READ);
        job.argmax = pk_bind_dense(ctx, &argmax, PK_INT32, PK_READ).data;
        job.sums = pk_bind_dense(ctx, &feature_gradient, pk_sum_type(job.from.type), PK_WRITE);
    } while (pk_reserve_again(ctx));
    if (!pk_start(ctx) || channels == 0)
        return ctx->status;

    pk_fill_bytes(ctx, &job.sums, 0);
    pk_index_regions(ctx, &job.cells.members.regions, &boxes, NULL);
    while (counts_matter && pk_count_next_cells(ctx, &job.cells)) {
    }
    PK_LAUNCH(ctx, spread_gradients, &job, pk_total_rows(&points), 5 + 0.1 * (double)channels);
    return pk_finish(ctx);
}
