/* The pick loop of farthest point sampling. src/cpu/ and offload/ each schedule it. */
#ifndef PK_BLOCKS_SAMPLER_H
#define PK_BLOCKS_SAMPLER_H

#include <float.h>

#include "blocks/tree.h"

typedef enum pk_measure { PK_BY_POINTS, PK_BY_FEATURES, PK_BY_MATRIX } pk_measure;

/* The farthest row of some share of a cloud, or -1. */
typedef struct pk_candidate {
    float distance;
    int32_t row;
} pk_candidate;

typedef struct pk_sampler {
    pk_measure measure;
    pk_view source; /* bound */
    pk_batch batch, samples;
    pk_packed points; /* by points */
    float *tiles;     /* by features: see pk_tiled() */
    const int32_t *starts;
    int32_t *indices;

    /* Each row's distance to the nearest pick, from pk_first_place() on. It is NaN for a row that
     * cannot be picked, and in the padding. */
    float *nearest;

    /* The CPU's schedule. */
    bool uses_tree;
    pk_tree tree;
    int32_t *farthest, *lists[2];
    /* The GPU's. */
    pk_candidate *candidates;
} pk_sampler;

#define pk_reserve_picks PK_VARIANT(pk_reserve_picks)
#define pk_run_picks PK_VARIANT(pk_run_picks)

/* Reserves what the schedule needs. */
void pk_reserve_picks(pk_context *ctx, pk_sampler *sampler);

/* The points or the tiles must be packed. */
void pk_run_picks(pk_context *ctx, pk_sampler *sampler);

/* Features lie in tiles of PK_LEAF rows, channel after channel, so that a sweep reads one stream.
 * This is a row's first channel; a row that is not finite has NaN there. */
PK_INLINE float *pk_tiled(const pk_sampler *sampler, int64_t place) {
    return sampler->tiles + place / PK_LEAF * PK_LEAF * sampler->source.channels + place % PK_LEAF;
}

/* One cloud, as a sweep over all its rows sees it. */
typedef struct pk_sweep {
    const pk_sampler *sampler;
    int64_t cloud, first, first_place, rows;
    float *nearest;
} pk_sweep;

PK_INLINE pk_sweep pk_sweep_of(const pk_sampler *sampler, int64_t cloud) {
    int64_t first = pk_first_item(&sampler->batch, cloud),
            place = pk_first_place(&sampler->batch, cloud);
    return (pk_sweep){sampler,
                      cloud,
                      first,
                      place,
                      pk_cloud_rows(&sampler->batch, cloud),
                      sampler->nearest + place};
}

/* NaN in the lanes of rows that are not finite. */
PK_INLINE vf pk_first_channel(const pk_sweep *sweep, int64_t row) {
    const pk_sampler *sampler = sweep->sampler;
    if (sampler->measure == PK_BY_POINTS)
        return vf_load(sampler->points.planes.x + sweep->first + row);
    if (sampler->measure == PK_BY_FEATURES && sampler->source.channels > 0)
        return vf_load(pk_tiled(sampler, sweep->first_place + row));
    return vf_splat(0);
}

/* The caller's start, or -1 to take the first finite row. */
PK_INLINE int32_t pk_given_start(const pk_sweep *sweep) {
    int32_t start = sweep->sampler->starts ? sweep->sampler->starts[sweep->cloud] : -1;
    return start >= 0 && !isnan(vf_first(pk_first_channel(sweep, start))) ? start : -1;
}

/* A sum only grows, so once it has passed `enough` in every lane the rest cannot matter. */
PK_INLINE vf pk_feature_distance(const float *rows, const float *pick, int64_t channels,
                                 vf enough) {
    vf sum = vf_splat(0);
    for (int64_t begin = 0; begin < channels && vm_any(vf_lt(sum, enough)); begin += 16) {
        for (int64_t channel = begin; channel < pk_min(begin + 16, channels); channel++) {
            vf difference = vf_load(rows + channel * PK_LEAF) - pick[channel * PK_LEAF];
            sum += vf_mul(difference, difference);
        }
    }
    return sum;
}

/* Above -infinity, which stands for "no row yet". */
PK_INLINE vf pk_matrix_distance(const pk_sweep *sweep, int32_t pick, int64_t row) {
    const pk_view *matrix = &sweep->sampler->source;
    const char *from = pk_row(matrix, sweep->cloud, pick) + row * matrix->channel_stride;
    return vf_max(vf_splat(-FLT_MAX),
                  vf_load_elements(from, matrix->type, matrix->channel_stride, sweep->rows - row));
}

PK_INLINE bool pk_is_farther(pk_candidate a, pk_candidate b) {
    return a.distance > b.distance || (a.distance == b.distance && a.row < b.row);
}

PK_INLINE pk_candidate pk_sweep_by(pk_measure measure, const pk_sweep *sweep, int32_t pick,
                                   int64_t begin, int64_t step) {
    const pk_sampler *sampler = sweep->sampler;
    const pk_view *source = &sampler->source;
    const pk_planes planes = sampler->points.planes;
    const int64_t first = sweep->first, rows = sweep->rows;
    float *nearest = sweep->nearest;
    vxyz picked = {0};
    if (measure == PK_BY_POINTS)
        picked = vxyz_splat(planes, first + pick);

    /* A GPU's lane loads several rows before it stores any, so that they wait for memory together.
     * Past the end it repeats a row, which changes nothing. */
    const int at_once = PK_ON_GPU && measure == PK_BY_POINTS ? 8 : 1;
    vf farthest = vf_splat(-INFINITY);
    vi farthest_row = vi_splat(-1);
    for (int64_t base = begin; base < rows; base += at_once * step) {
        int64_t at[8];
        vf distances[8];
        PK_UNROLL
        for (int i = 0; i < at_once; i++) {
            const int64_t row = at[i] = base + i * step < rows ? base + i * step : base;
            vf old = vf_load(nearest + row), distance;
            if (measure == PK_BY_POINTS)
                distance = pk_squared_distance(vxyz_load(planes, first + row), picked);
            else if (measure == PK_BY_FEATURES)
                distance = pk_feature_distance(pk_tiled(sampler, sweep->first_place + row),
                                               pk_tiled(sampler, sweep->first_place + pick),
                                               source->channels, old);
            else
                distance = pk_matrix_distance(sweep, pick, row);
            distances[i] = vf_min(distance, old);
        }
        PK_UNROLL
        for (int i = 0; i < at_once; i++) {
            vf_store(nearest + at[i], distances[i]);
            farthest_row =
                vi_select(vf_gt(distances[i], farthest), vi_iota() + (int32_t)at[i], farthest_row);
            farthest = vf_max(distances[i], farthest);
        }
    }
    float distance = vf_reduce_max(farthest);
    vm tied = vf_eq(farthest, vf_splat(distance));
    return (pk_candidate){distance,
                          vi_reduce_min(vi_select(tied, farthest_row, vi_splat(INT32_MAX)))};
}

/* The next two each visit the vectors of rows at begin, begin + step, ..., and return the farthest
 * row among them. This one comes before any pick. */
PK_INLINE pk_candidate pk_begin_sweeps(const pk_sweep *sweep, int64_t begin, int64_t step) {
    pk_candidate lowest = {-INFINITY, -1};
    for (int64_t row = begin; row < sweep->rows; row += step) {
        vf value = pk_first_channel(sweep, row);
        vm finite = vf_eq(value, value) & vm_first(sweep->rows - row);
        vf_store(sweep->nearest + row, vf_select(finite, vf_splat(INFINITY), vf_splat(NAN)));
        if (lowest.row < 0 && vm_any(finite))
            lowest = (pk_candidate){INFINITY, (int32_t)row + __builtin_ctz(vm_bits(finite))};
    }
    return lowest;
}

PK_INLINE pk_candidate pk_sweep_pick(const pk_sweep *sweep, int32_t pick, int64_t begin,
                                     int64_t step) {
    if (step == PK_LANES || pick % step == begin)
        sweep->nearest[pick] = NAN;
    if (sweep->sampler->measure == PK_BY_POINTS)
        return pk_sweep_by(PK_BY_POINTS, sweep, pick, begin, step);
    if (sweep->sampler->measure == PK_BY_FEATURES)
        return pk_sweep_by(PK_BY_FEATURES, sweep, pick, begin, step);
    return pk_sweep_by(PK_BY_MATRIX, sweep, pick, begin, step);
}

#endif
