#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"
#include "workloads.h"

static const pk_voxel_grid fine = {
    .size = {0.1, 0.1, 0.2}, .min = {-80, -80, -5}, .max = {80, 80, 3}};
static const pk_voxel_grid finest = {
    .size = {0.03, 0.03, 0.03}, .min = {-100, -100, -100}, .max = {100, 100, 100}};

typedef struct workload {
    const char *name;
    cloud_name cloud;
    const pk_voxel_grid *grid;
    pk_type type;
} workload;

static const workload key_workloads[] = {
    {"scan", SCAN, &fine, PK_FLOAT32},         {"sweeps", SWEEPS, &fine, PK_FLOAT32},
    {"front", FRONT, &fine, PK_FLOAT32},       {"scan_int64", SCAN, &finest, PK_FLOAT32},
    {"scan_float16", SCAN, &fine, PK_FLOAT16},
};

static pk_view key_shape(const workload *w) {
    return pk_array(NULL, w->grid == &finest ? PK_INT64 : PK_INT32, workload_cloud(w->cloud).rows,
                    1);
}

static pk_view keys_on_host(bench *b, const workload *w) {
    pk_view keys = key_shape(w);
    keys.data = bench_memory(b, keys.rows, (size_t)keys.row_stride);
    bench_check(b, pk_voxel_keys(b->ctx, workload_cloud(w->cloud), w->grid, keys));
    return keys;
}

static void voxel_keys(bench *b, const void *argument) {
    const workload *w = argument;
    pk_view points = bench_input(b, bench_convert(b, workload_cloud(w->cloud), w->type));
    pk_view keys = bench_output(b, key_shape(w));
    TIME(b, pk_voxel_keys(b->ctx, points, w->grid, keys));
}

static void voxel_cells(bench *b, const void *argument) {
    const workload *w = argument;
    pk_view keys = bench_input(b, keys_on_host(b, w));
    pk_view cells = bench_output(b, pk_array(NULL, PK_INT32, keys.rows, 3));
    TIME(b, pk_voxel_cells(b->ctx, keys, w->grid, cells));
}

static void unique_voxels(bench *b, const void *argument) {
    pk_view keys = bench_input(b, keys_on_host(b, argument));
    pk_view column = pk_array(NULL, PK_INT32, keys.rows, 1);
    pk_unique_voxels_outputs out = {.voxel_counts = bench_output(b, pk_array(NULL, PK_INT32, 1, 1)),
                                    .voxel_keys = bench_output(b, key_shape(argument)),
                                    .starts = bench_output(b, column),
                                    .first_points = bench_output(b, column),
                                    .order = bench_output(b, column),
                                    .voxel_numbers = bench_output(b, column)};
    TIME(b, pk_unique_voxels(b->ctx, keys, &out));
}

/* The baselines' grid, in the form that a plain loop wants. */
typedef struct plain_grid {
    float min[3], size[3];
    int64_t cells[3];
} plain_grid;

static plain_grid make_plain_grid(bench *b, const pk_voxel_grid *grid) {
    plain_grid plain;
    bench_check(b, pk_voxel_grid_shape(b->ctx, grid, plain.cells, NULL));
    for (int axis = 0; axis < 3; axis++) {
        plain.min[axis] = (float)grid->min[axis];
        plain.size[axis] = (float)grid->size[axis];
    }
    return plain;
}

static inline int64_t plain_key(const plain_grid *grid, const float *point, int32_t cell[3]) {
    for (int axis = 0; axis < 3; axis++) {
        float found = floorf((point[axis] - grid->min[axis]) / grid->size[axis]);
        if (!(found >= 0 && found < (float)grid->cells[axis]))
            return -1;
        cell[axis] = (int32_t)found;
    }
    return (cell[0] * grid->cells[1] + cell[1]) * grid->cells[2] + cell[2];
}

static void plain_keys(bench *b, const void *argument) {
    const workload *w = argument;
    const pk_view points = workload_cloud(w->cloud);
    const plain_grid grid = make_plain_grid(b, w->grid);
    int32_t *keys = bench_memory(b, points.rows, sizeof *keys), cell[3];
    while (timer_running(b->clock)) {
        for (int64_t i = 0; i < points.rows; i++)
            keys[i] = (int32_t)plain_key(&grid, (const float *)points.data + 4 * i, cell);
        bench_keep(keys);
    }
}

static void plain_cells(bench *b, const void *argument) {
    const pk_view keys = keys_on_host(b, argument);
    const plain_grid grid = make_plain_grid(b, ((const workload *)argument)->grid);
    const int32_t along_y = (int32_t)grid.cells[1], along_z = (int32_t)grid.cells[2];
    int32_t *cells = bench_memory(b, keys.rows, 3 * sizeof *cells);
    while (timer_running(b->clock)) {
        for (int64_t i = 0; i < keys.rows; i++) {
            int32_t key = ((const int32_t *)keys.data)[i];
            cells[3 * i] = key < 0 ? -1 : key / along_z / along_y;
            cells[3 * i + 1] = key < 0 ? -1 : key / along_z % along_y;
            cells[3 * i + 2] = key < 0 ? -1 : key % along_z;
        }
        bench_keep(cells);
    }
}

static int compare_pairs(const void *first, const void *second) {
    uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;
    return (a > b) - (a < b);
}

/* Only the sort, of key and index in a uint64. */
static void plain_sort(bench *b, const void *argument) {
    const pk_view keys = keys_on_host(b, argument);
    uint64_t *pairs = bench_memory(b, keys.rows, sizeof *pairs);
    while (timer_running(b->clock)) {
        for (int64_t i = 0; i < keys.rows; i++)
            pairs[i] = (uint64_t)(((const int32_t *)keys.data)[i] + 1) << 32 | (uint64_t)i;
        qsort(pairs, (size_t)keys.rows, sizeof *pairs, compare_pairs);
    }
}

BENCHMARKS(voxels) {
    for (const workload *w = key_workloads; w < key_workloads + LENGTH(key_workloads); w++) {
        add_operator("voxel_keys", w->name, voxel_keys, w);
        if (w->type != PK_FLOAT32)
            continue;
        add_operator("voxel_cells", w->name, voxel_cells, w);
        add_operator("unique_voxels", w->name, unique_voxels, w);
        if (w->grid == &finest)
            continue;
        add_baseline("voxel_keys", w->name, "plain_loop", plain_keys, w);
        add_baseline("voxel_cells", w->name, "plain_loop", plain_cells, w);
        add_baseline("unique_voxels", w->name, "qsort", plain_sort, w);
    }
}
