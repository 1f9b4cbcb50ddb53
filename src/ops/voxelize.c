/* Sorting by key gathers each voxel's points into a run. Marking each run's first point and
 * counting the marks in row order then numbers the runs by first appearance. */
#include "blocks/elements.h"
#include "blocks/unique.h"
#include "blocks/voxel_grid.h"
#include "operator.h"

enum { OFF_GRID, OVER_MAX_VOXELS, OVER_MAX_POINTS, REASONS };

/* The kept points of a voxel, as places in its cloud's sorted order. */
typedef struct members {
    int32_t begin, count;
} members;

typedef struct voxelization {
    pk_voxel_space space;
    pk_view points;
    int64_t max_points, max_voxels;

    pk_unique unique;
    pk_marks firsts;  /* the points that are the first of their run */
    members *members; /* by voxel, from each cloud's first item on */

    int64_t capacity; /* no cloud has more voxels */
    pk_view voxels, means, cells, point_counts;
    int32_t *voxel_counts, *dropped;
} voxelization;

/* Numbering */

/* The items are the words of marks, and then the clouds. */
PK_PHASE void start_counts(const voxelization *restrict job, pk_span span) {
    const pk_batch *batch = &job->unique.sorter.batch;
    const int64_t words = job->firsts.word_count;
    for (int64_t word = span.begin; word < pk_min(span.end, words); word += PK_LANES)
        vi_store_first(job->firsts.words + word, vi_splat(0), pk_min(span.end, words) - word);
    for (int64_t cloud = pk_max(span.begin - words, 0); cloud < span.end - words; cloud++) {
        int64_t first = pk_first_item(batch, cloud), end = pk_first_item(batch, cloud + 1);
        job->voxel_counts[cloud] =
            (int32_t)pk_min(pk_run_count(&job->unique, cloud), job->max_voxels);
        int32_t *dropped = job->dropped + REASONS * cloud;
        dropped[OFF_GRID] = (int32_t)(pk_first_mark(&job->unique.heads, first, end) - first);
        dropped[OVER_MAX_VOXELS] = dropped[OVER_MAX_POINTS] = 0;
    }
}

PK_PHASE void mark_first_points(const voxelization *job, pk_span span) {
    const pk_marks heads = job->unique.heads, firsts = job->firsts;
    PK_FOR_EACH_PIECE (piece, &job->unique.sorter.batch, span) {
        const int32_t *order = job->unique.sorter.order + piece.first;
        PK_FOR_EACH_MARK (head, &heads, piece)
            pk_set_mark(&firsts, piece.first + order[head.row]);
    }
}

/* In the sorted order, so that only stores go to scattered places and nothing waits for them. */
PK_PHASE void number_voxels(const voxelization *restrict job, pk_span span) {
    const pk_batch *batch = &job->unique.sorter.batch;
    PK_FOR_EACH_PIECE (piece, batch, span) {
        const int64_t cloud_end = pk_first_item(batch, piece.cloud + 1);
        const uint32_t earlier_voxels = pk_marks_before(&job->firsts, piece.first);
        int32_t over_max_voxels = 0, over_max_points = 0;
        PK_FOR_EACH_MARK (head, &job->unique.heads, piece) {
            int64_t item = piece.first + head.row;
            int64_t first_point = piece.first + job->unique.sorter.order[item];
            int64_t voxel = pk_marks_before(&job->firsts, first_point) - earlier_voxels;
            int32_t length =
                (int32_t)(pk_first_mark(&job->unique.heads, item + 1, cloud_end) - item);
            members kept = {(int32_t)head.row, (int32_t)pk_min(length, job->max_points)};
            if (voxel < job->max_voxels) {
                over_max_points += length - kept.count;
                job->members[piece.first + voxel] = kept;
            } else {
                over_max_voxels += length;
            }
        }
        if (over_max_voxels > 0)
            pk_atomic_add(job->dropped + REASONS * piece.cloud + OVER_MAX_VOXELS, over_max_voxels);
        if (over_max_points > 0)
            pk_atomic_add(job->dropped + REASONS * piece.cloud + OVER_MAX_POINTS, over_max_points);
    }
}

/* Writing. Most slots are padding and the rows past the count must stay untouched, so this does not
 * go through blocks/gather.h, which would need an index for every slot. */

/* What one cloud's voxels are made from. */
typedef struct source {
    const char *points;
    const int32_t *order;
    const members *members;
    int64_t voxel_count;
} source;

PK_INLINE source source_of(const voxelization *job, int64_t cloud) {
    int64_t first = pk_first_item(&job->unique.sorter.batch, cloud);
    return (source){pk_row(&job->points, cloud, 0), job->unique.sorter.order + first,
                    job->members + first, job->voxel_counts[cloud]};
}

/* The items are voxels. */
PK_PHASE void write_cells_and_counts(const voxelization *shared, pk_span span) {
    const pk_view cells = shared->cells, counts = shared->point_counts;
    const pk_voxel_space space = shared->space;
    const pk_unique unique = shared->unique;
    const pk_batch batch = pk_fixed_batch(shared->points.clouds, shared->capacity);
    PK_FOR_EACH_PIECE (piece, &batch, span) {
        const source from = source_of(shared, piece.cloud);
        const int64_t first = pk_first_item(&unique.sorter.batch, piece.cloud);
        const int64_t end = pk_min(piece.end, from.voxel_count);
        for (int64_t voxel = piece.begin; voxel < end && pk_is_given(&counts); voxel++)
            pk_store_integer(pk_row(&counts, piece.cloud, voxel), counts.type,
                             from.members[voxel].count);
        for (int64_t voxel = piece.begin; voxel < end && pk_is_given(&cells); voxel++) {
            int32_t cell[3];
            int64_t key = pk_sorted_key(&unique, first + from.members[voxel].begin);
            pk_cell_of_key(&space, (uint64_t)key, pk_key_type(&space) == PK_INT64, cell);
            char *row = pk_row(&cells, piece.cloud, voxel);
            PK_UNROLL
            for (int axis = 0; axis < 3; axis++)
                pk_store_integer(row + axis * cells.channel_stride, cells.type, cell[axis]);
        }
    }
}

/* Voxels come in no order of their keys, so both their lists and their points miss the cache. */
PK_INLINE void prefetch_later_voxels(source from, int64_t voxel, int64_t stride) {
    const int64_t ahead = 8;
    if (PK_ON_GPU || voxel + 2 * ahead >= from.voxel_count)
        return;
    __builtin_prefetch(from.order + from.members[voxel + 2 * ahead].begin);
    const members soon = from.members[voxel + ahead];
    PK_UNROLL
    for (int slot = 0; slot < 4; slot++)
        __builtin_prefetch(from.points +
                           from.order[soon.begin + pk_min(slot, soon.count - 1)] * stride);
}

/* Slots `begin` up to `end` of one voxel, in any layout. `size` is a constant. */
PK_INLINE void copy_elements(const voxelization *job, source from, members kept, char *voxel,
                             int64_t begin, int64_t end, int64_t size) {
    const int64_t stride = job->voxels.sample_stride, filled = pk_min(kept.count, end), zero = 0;
    for (int64_t channel = 0; channel < job->points.channels; channel++) {
        const char *plane = from.points + channel * job->points.channel_stride;
        char *to = voxel + channel * job->voxels.channel_stride;
        for (int64_t slot = begin; slot < filled; slot++)
            pk_copy_element(to + slot * stride,
                            plane + from.order[kept.begin + slot] * job->points.row_stride, size);
        for (int64_t slot = pk_max(begin, filled); slot < end; slot++)
            pk_copy_element(to + slot * stride, (const char *)&zero, size);
    }
}

/* The items are slots. */
PK_PHASE void write_slots(const voxelization *restrict job, pk_span span) {
    const int64_t slots = job->max_points, size = pk_size_of(job->points.type);
    const pk_batch batch = pk_fixed_batch(job->points.clouds, job->capacity * slots);
    PK_FOR_EACH_PIECE (piece, &batch, span) {
        const source from = source_of(job, piece.cloud);
        for (int64_t voxel = piece.begin / slots;
             voxel < from.voxel_count && voxel * slots < piece.end; voxel++) {
            char *to = pk_row(&job->voxels, piece.cloud, voxel);
            int64_t begin = pk_max(piece.begin - voxel * slots, 0);
            int64_t end = pk_min(piece.end - voxel * slots, slots);
            if (size == 4)
                copy_elements(job, from, from.members[voxel], to, begin, end, 4);
            else if (size == 2)
                copy_elements(job, from, from.members[voxel], to, begin, end, 2);
            else
                copy_elements(job, from, from.members[voxel], to, begin, end, 8);
        }
    }
}

/* `chunk` is a constant, and at most `bytes`; the last one may overlap the one before. */
PK_INLINE void copy_points(source from, members kept, int64_t stride, char *to, int64_t bytes,
                           int64_t chunk) {
    for (int64_t slot = 0; slot < kept.count; slot++, to += bytes) {
        const char *point = from.points + from.order[kept.begin + slot] * stride;
        for (int64_t at = 0; at < bytes - chunk; at += chunk)
            memcpy(to + at, point + at, (size_t)chunk);
        memcpy(to + bytes - chunk, point + bytes - chunk, (size_t)chunk);
    }
}

/* Whether each point is one block of bytes, and so are all of a cloud's voxels. */
static bool has_solid_voxels(const voxelization *job) {
    const int64_t size = pk_size_of(job->points.type), bytes = job->points.channels * size;
    return job->points.channel_stride == size && job->voxels.channel_stride == size &&
           job->voxels.sample_stride == bytes && job->voxels.row_stride == job->max_points * bytes;
}

/* Small enough to stay in the first cache until its points arrive. */
#define CLEARED_BYTES 16384

/* The items are voxels. Clearing many at once costs less than finding the padding of each. */
PK_PHASE void write_solid_voxels(const voxelization *restrict job, pk_span span) {
    const int64_t bytes = job->voxels.sample_stride, voxel_bytes = job->voxels.row_stride;
    const int64_t stride = job->points.row_stride;
    const pk_batch batch = pk_fixed_batch(job->points.clouds, job->capacity);
    PK_FOR_EACH_PIECE (piece, &batch, span) {
        const source from = source_of(job, piece.cloud);
        const int64_t end = pk_min(piece.end, from.voxel_count);
        char *voxels = pk_row(&job->voxels, piece.cloud, 0);
        for (int64_t voxel = piece.begin, cleared = voxel; voxel < end; voxel++) {
            char *to = voxels + voxel * voxel_bytes;
            if (voxel == cleared && !PK_ON_GPU) {
                cleared = pk_min(end, voxel + CLEARED_BYTES / voxel_bytes + 1);
                memset(to, 0, (size_t)((cleared - voxel) * voxel_bytes));
            }
            prefetch_later_voxels(from, voxel, stride);
            if (bytes == 16)
                copy_points(from, from.members[voxel], stride, to, 16, 16);
            else if (bytes > 16)
                copy_points(from, from.members[voxel], stride, to, bytes, 16);
            else
                copy_points(from, from.members[voxel], stride, to, bytes, 4);
        }
    }
}

PK_INLINE void average_doubles(const voxelization *job, source from, members kept, char *to) {
    for (int64_t c = 0; c < job->points.channels; c++) {
        const char *plane = from.points + c * job->points.channel_stride;
        double sum = 0;
        for (int64_t i = kept.begin; i < kept.begin + kept.count; i++)
            sum += *(const pk_any_f64 *)(plane + from.order[i] * job->points.row_stride);
        *(pk_any_f64 *)(to + c * job->means.channel_stride) = sum / kept.count;
    }
}

/* Below `roomy_rows`, a whole vector may be read at any channel; the extra lanes are not stored. */
PK_INLINE void average_floats(const voxelization *job, source from, members kept, char *to,
                              int64_t roomy_rows, pk_type type) {
    const int64_t channels = job->points.channels, step = job->points.channel_stride;
    const int64_t to_step = job->means.channel_stride;
    for (int64_t c = 0; c < channels; c += PK_LANES) {
        vf sum = vf_splat(0);
        for (int64_t i = kept.begin; i < kept.begin + kept.count; i++) {
            const char *point = from.points + from.order[i] * job->points.row_stride + c * step;
            sum += from.order[i] < roomy_rows ? vf_load_as(point, type)
                                              : vf_load_elements(point, type, step, channels - c);
        }
        vf_store_elements(to + c * to_step, type, to_step, sum / (float)kept.count, channels - c);
    }
}

/* The items are voxels. */
PK_PHASE void write_means(const voxelization *restrict job, pk_span span) {
    const pk_batch batch = pk_fixed_batch(job->points.clouds, job->capacity);
    const pk_type type = job->points.type;
    const int64_t size = pk_size_of(type), stride = job->points.row_stride;
    const bool in_rows = job->points.channel_stride == size && stride >= size && stride <= 1024;
    PK_FOR_EACH_PIECE (piece, &batch, span) {
        const source from = source_of(job, piece.cloud);
        const int64_t roomy_rows =
            in_rows ? pk_cloud_rows(&job->unique.sorter.batch, piece.cloud) - PK_LANES : 0;
        for (int64_t voxel = piece.begin; voxel < pk_min(piece.end, from.voxel_count); voxel++) {
            char *to = pk_row(&job->means, piece.cloud, voxel);
            prefetch_later_voxels(from, voxel, stride);
            if (type == PK_FLOAT64)
                average_doubles(job, from, from.members[voxel], to);
            else if (type == PK_FLOAT32)
                average_floats(job, from, from.members[voxel], to, roomy_rows, PK_FLOAT32);
            else
                average_floats(job, from, from.members[voxel], to, roomy_rows, type);
        }
    }
}

/* A generous max_voxels would leave most threads with nothing but unused rows. A GPU would pay more
 * for the copy than for its idle lanes. */
static void tighten_capacity(pk_context *ctx, voxelization *job) {
    job->capacity = 0;
    for (int64_t cloud = 0; cloud < job->points.clouds; cloud++) {
        int32_t count = 0;
        pk_download(ctx, &count, job->voxel_counts + cloud, sizeof count);
        job->capacity = pk_max(job->capacity, count);
    }
}

static void write_voxels(pk_context *ctx, const voxelization *job) {
    const int64_t voxels = job->points.clouds * job->capacity, channels = job->points.channels;
    if (pk_is_given(&job->cells) || pk_is_given(&job->point_counts))
        PK_LAUNCH(ctx, write_cells_and_counts, job, voxels, 3);
    if (pk_is_given(&job->means))
        PK_LAUNCH(ctx, write_means, job, voxels, 10);
    if (!pk_is_given(&job->voxels))
        return;
    if (!PK_ON_GPU && has_solid_voxels(job))
        PK_LAUNCH(ctx, write_solid_voxels, job, voxels,
                  5 + 0.1 * (double)(job->max_points * channels));
    else
        PK_LAUNCH(ctx, write_slots, job, voxels * job->max_points, 0.5 * (double)channels);
}

/* The operator */

static bool check_list(pk_context *ctx, const char *name, pk_view *list, unsigned allowed,
                       int64_t channels, const pk_view *shape) {
    return pk_check_view(ctx, name, list, allowed | PK_OUTPUT | PK_OPTIONAL, channels) &&
           pk_check_same_rows(ctx, name, list, "max_voxels for each cloud", shape);
}

static bool check_outputs(pk_context *ctx, pk_voxelize_outputs *out, const pk_view *points,
                          int64_t max_points, int64_t max_voxels) {
    const pk_view shape = {.clouds = points->clouds, .rows = max_voxels};
    return PK_REQUIRE(ctx, pk_times(points->clouds, max_voxels) < INT64_MAX,
                      "max_voxels for each cloud overflows") &&
           pk_check_view(ctx, "voxel_counts", &out->voxel_counts, PK_OUTPUT | PK_INTEGERS, 1) &&
           pk_check_row_per_cloud(ctx, "voxel_counts", &out->voxel_counts, "points", points) &&
           check_list(ctx, "voxels", &out->voxels, PK_FLOATS | PK_GROUPED, points->channels,
                      &shape) &&
           pk_check_same_type(ctx, "voxels", &out->voxels, "points", points) &&
           (!pk_is_given(&out->voxels) ||
            pk_check_size(ctx, "voxels", "samples", out->voxels.samples, max_points)) &&
           check_list(ctx, "means", &out->means, PK_FLOATS, points->channels, &shape) &&
           pk_check_same_type(ctx, "means", &out->means, "points", points) &&
           check_list(ctx, "cells", &out->cells, PK_INTEGERS, 3, &shape) &&
           check_list(ctx, "point_counts", &out->point_counts, PK_INTEGERS, 1, &shape) &&
           pk_check_view(ctx, "dropped", &out->dropped, PK_OUTPUT | PK_INTEGERS | PK_OPTIONAL,
                         REASONS) &&
           pk_check_row_per_cloud(ctx, "dropped", &out->dropped, "points", points);
}

static void reserve(pk_context *ctx, voxelization *job, const pk_view *points,
                    const pk_voxelize_outputs *out) {
    job->points = pk_bind(ctx, points, PK_READ);
    const pk_batch batch = pk_batch_of(&job->points);
    job->capacity = pk_min(job->max_voxels, pk_most_rows(&batch));
    job->unique = pk_reserve_unique(ctx, batch, pk_key_type(&job->space));
    job->firsts = pk_reserve_marks(ctx, batch.total);
    job->members = pk_reserve(ctx, batch.total, sizeof *job->members);

    job->voxel_counts = pk_bind_dense(ctx, &out->voxel_counts, PK_INT32, PK_WRITE).data;
    job->voxels = pk_bind(ctx, &out->voxels, PK_UPDATE);
    job->means = pk_bind(ctx, &out->means, PK_UPDATE);
    job->cells = pk_bind(ctx, &out->cells, PK_UPDATE);
    job->point_counts = pk_bind(ctx, &out->point_counts, PK_UPDATE);
    job->dropped = pk_is_given(&out->dropped)
                       ? pk_bind_dense(ctx, &out->dropped, PK_INT32, PK_WRITE).data
                       : pk_reserve(ctx, batch.clouds, REASONS * sizeof(int32_t));
}

PK_OPERATOR(pk_voxelize, (ctx, points, grid, max_points, max_voxels, outputs),
            (pk_context * ctx, pk_view points, const pk_voxel_grid *grid, int64_t max_points,
             int64_t max_voxels, const pk_voxelize_outputs *outputs)) {
    pk_voxelize_outputs out = PK_OPTIONS(outputs);
    pk_view coordinates = points;
    voxelization job = {.max_points = max_points, .max_voxels = max_voxels};
    if (!pk_check_points(ctx, "points", &coordinates) ||
        !pk_describe_voxel_space(ctx, grid, &job.space) ||
        !pk_check_count(ctx, "max_points", max_points) ||
        !PK_REQUIRE(ctx, max_voxels >= 0 && max_voxels <= INT32_MAX,
                    "max_voxels must be from 0 to 2^31 - 1, not %" PRId64, max_voxels) ||
        !PK_REQUIRE(ctx, outputs, "outputs is NULL") ||
        !check_outputs(ctx, &out, &points, max_points, max_voxels))
        return ctx->status;

    do
        reserve(ctx, &job, &points, &out);
    while (pk_reserve_again(ctx));
    if (!pk_start(ctx))
        return ctx->status;

    void *keys = job.members; /* room for keys of either width, and free until they are sorted */
    const int64_t total = pk_total_rows(&points);
    pk_find_voxel_keys(ctx, &job.space, &job.points, keys, pk_key_type(&job.space));
    pk_find_unique(ctx, &job.unique, keys);
    PK_LAUNCH(ctx, start_counts, &job, job.firsts.word_count + points.clouds, 0.1);
    PK_LAUNCH(ctx, mark_first_points, &job, total, 1);
    pk_count_marks(ctx, &job.firsts);
    PK_LAUNCH(ctx, number_voxels, &job, total, 1.5);
    if (!PK_ON_GPU)
        tighten_capacity(ctx, &job);
    write_voxels(ctx, &job);
    return pk_finish(ctx);
}
