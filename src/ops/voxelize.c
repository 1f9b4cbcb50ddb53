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

    /* Each array has a row for each point, though a cloud's runs and voxels fill only its first. */
    pk_unique unique;
    int32_t *starts;  /* by run */
    int32_t *runs;    /* by point: the run that it is the first of, or -1 */
    pk_marks firsts;  /* the points that have such a run */
    members *members; /* by voxel */

    int64_t capacity; /* no cloud has more voxels */
    pk_view voxels, means, cells, point_counts;
    int32_t *voxel_counts, *dropped;
} voxelization;

/* Numbering */

/* The items are the points, and then the clouds. */
PK_PHASE void clear_runs(const voxelization *job, pk_span span) {
    const int64_t total = job->unique.sorter.batch.total, end = pk_min(span.end, total);
    int32_t *runs = job->runs;
    for (int64_t item = span.begin; item < end; item += PK_LANES)
        vi_store_first(runs + item, vi_splat(-1), end - item);
    for (int64_t cloud = pk_max(span.begin - total, 0); cloud < span.end - total; cloud++) {
        job->voxel_counts[cloud] =
            (int32_t)pk_min(pk_run_count(&job->unique, cloud), job->max_voxels);
        int32_t *dropped = job->dropped + REASONS * cloud;
        dropped[OFF_GRID] = (int32_t)pk_cloud_rows(&job->unique.sorter.batch, cloud);
        dropped[OVER_MAX_VOXELS] = dropped[OVER_MAX_POINTS] = 0;
    }
}

PK_PHASE void note_first_points(const voxelization *job, pk_span span) {
    const pk_marks heads = job->unique.heads;
    PK_FOR_EACH_PIECE (piece, &job->unique.sorter.batch, span) {
        const int32_t *order = job->unique.sorter.order + piece.first;
        int32_t *starts = job->starts + piece.first, *runs = job->runs + piece.first;
        int32_t run = pk_marks_between(&heads, piece.first, piece.first + piece.begin);
        const int32_t first_run = run;
        PK_FOR_EACH_MARK (mark, &heads, piece) {
            starts[run] = (int32_t)mark.row;
            runs[order[mark.row]] = run++;
        }
        if (first_run == 0 && run > 0)
            job->dropped[REASONS * piece.cloud + OFF_GRID] = starts[0];
    }
}

/* The items are words. */
PK_PHASE void mark_first_points(const voxelization *job, pk_span span) {
    const int64_t total = job->unique.sorter.batch.total;
    for (int64_t word = span.begin; word < span.end; word++) {
        const int32_t *runs = job->runs + word * PK_WORD_BITS;
        uint32_t marks = 0;
        for (int64_t i = 0; i < pk_min(PK_WORD_BITS, total - word * PK_WORD_BITS); i += PK_LANES)
            marks |= vm_bits(vi_lt(vi_splat(-1), vi_load(runs + i))) << i;
        job->firsts.words[word] = marks;
    }
}

PK_INLINE void describe_voxel(const voxelization *job, pk_piece piece, int64_t voxel,
                              members kept) {
    job->members[piece.first + voxel] = kept;
    if (pk_is_given(&job->point_counts))
        pk_store_integer(pk_row(&job->point_counts, piece.cloud, voxel), job->point_counts.type,
                         kept.count);
    if (!pk_is_given(&job->cells))
        return;
    int32_t cell[3];
    pk_cell_of_key(&job->space, (uint64_t)pk_sorted_key(&job->unique, piece.first + kept.begin),
                   pk_key_type(&job->space) == PK_INT64, cell);
    char *row = pk_row(&job->cells, piece.cloud, voxel);
    PK_UNROLL
    for (int axis = 0; axis < 3; axis++)
        pk_store_integer(row + axis * job->cells.channel_stride, job->cells.type, cell[axis]);
}

PK_PHASE void number_voxels(const voxelization *restrict job, pk_span span) {
    const pk_batch *batch = &job->unique.sorter.batch;
    PK_FOR_EACH_PIECE (piece, batch, span) {
        const int32_t *starts = job->starts + piece.first, *runs = job->runs + piece.first;
        const int32_t rows = (int32_t)pk_cloud_rows(batch, piece.cloud);
        const int32_t last_run = pk_run_count(&job->unique, piece.cloud) - 1;
        int64_t voxel = pk_marks_between(&job->firsts, piece.first, piece.first + piece.begin);
        int32_t over_max_voxels = 0, over_max_points = 0;
        PK_FOR_EACH_MARK (mark, &job->firsts, piece) {
            int32_t run = runs[mark.row];
            int32_t length = (run == last_run ? rows : starts[run + 1]) - starts[run];
            members kept = {starts[run], (int32_t)pk_min(length, job->max_points)};
            if (voxel < job->max_voxels) {
                over_max_points += length - kept.count;
                describe_voxel(job, piece, voxel++, kept);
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
    int64_t count = job->voxel_counts[cloud];
    return (source){count > 0 ? pk_row(&job->points, cloud, 0) : NULL,
                    job->unique.sorter.order + first, job->members + first, count};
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

enum { VECTOR_BYTES = 4 * PK_LANES };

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

/* Whether a point and a voxel are each one block of bytes, the latter at least a vector long. */
static bool has_solid_voxels(const voxelization *job) {
    const int64_t size = pk_size_of(job->points.type), bytes = job->points.channels * size;
    return job->points.channel_stride == size && job->voxels.channel_stride == size &&
           job->voxels.sample_stride == bytes && job->max_points * bytes >= VECTOR_BYTES;
}

/* The items are voxels. Clearing all of one costs less than a branch on how much is padding. */
PK_PHASE void write_solid_voxels(const voxelization *restrict job, pk_span span) {
    const int64_t bytes = job->voxels.sample_stride, voxel_bytes = bytes * job->max_points;
    const int64_t stride = job->points.row_stride;
    const pk_batch batch = pk_fixed_batch(job->points.clouds, job->capacity);
    PK_FOR_EACH_PIECE (piece, &batch, span) {
        const source from = source_of(job, piece.cloud);
        for (int64_t voxel = piece.begin; voxel < pk_min(piece.end, from.voxel_count); voxel++) {
            char *to = pk_row(&job->voxels, piece.cloud, voxel);
            for (int64_t at = 0; at < voxel_bytes; at += VECTOR_BYTES)
                vi_store(to + pk_min(at, voxel_bytes - VECTOR_BYTES), vi_splat(0));
            if (bytes >= 16)
                copy_points(from, from.members[voxel], stride, to, bytes, 16);
            else
                copy_points(from, from.members[voxel], stride, to, bytes, 4);
        }
    }
}

/* The items are voxels. */
PK_PHASE void write_means(const voxelization *restrict job, pk_span span) {
    const pk_batch batch = pk_fixed_batch(job->points.clouds, job->capacity);
    const pk_type type = job->points.type;
    const int64_t channels = job->points.channels, stride = job->points.row_stride;
    const int64_t step = job->points.channel_stride, to_step = job->means.channel_stride;
    PK_FOR_EACH_PIECE (piece, &batch, span) {
        const source from = source_of(job, piece.cloud);
        for (int64_t voxel = piece.begin; voxel < pk_min(piece.end, from.voxel_count); voxel++) {
            const int32_t *rows = from.order + from.members[voxel].begin;
            const int32_t count = from.members[voxel].count;
            char *to = pk_row(&job->means, piece.cloud, voxel);
            for (int64_t c = 0; c < channels && type != PK_FLOAT64; c += PK_LANES) {
                vf sum = vf_splat(0);
                for (int32_t i = 0; i < count; i++)
                    sum += vf_load_elements(from.points + rows[i] * stride + c * step, type, step,
                                            channels - c);
                vf_store_elements(to + c * to_step, type, to_step, sum / (float)count,
                                  channels - c);
            }
            for (int64_t c = 0; c < channels && type == PK_FLOAT64; c++) {
                double sum = 0;
                for (int32_t i = 0; i < count; i++)
                    sum += *(const pk_any_f64 *)(from.points + rows[i] * stride + c * step);
                *(pk_any_f64 *)(to + c * to_step) = sum / count;
            }
        }
    }
}

static void write_voxels(pk_context *ctx, const voxelization *job) {
    const int64_t voxels = job->points.clouds * job->capacity, channels = job->points.channels;
    if (pk_is_given(&job->means))
        PK_LAUNCH(ctx, write_means, job, voxels, 10);
    if (!pk_is_given(&job->voxels))
        return;
    if (!pk_is_gpu(ctx) && has_solid_voxels(job))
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
    job->starts = pk_reserve(ctx, batch.total, sizeof *job->starts);
    job->runs = pk_reserve(ctx, batch.total, sizeof *job->runs);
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
    PK_LAUNCH(ctx, clear_runs, &job, total + points.clouds, 0.1);
    PK_LAUNCH(ctx, note_first_points, &job, total, 0.6);
    PK_LAUNCH(ctx, mark_first_points, &job, job.firsts.word_count, 4);
    pk_count_marks(ctx, &job.firsts);
    PK_LAUNCH(ctx, number_voxels, &job, total, 1.5);
    write_voxels(ctx, &job);
    return pk_finish(ctx);
}
