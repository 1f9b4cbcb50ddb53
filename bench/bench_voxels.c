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
    {"room", ROOM, &fine, PK_FLOAT32},         {"front", FRONT, &fine, PK_FLOAT32},
    {"scan_int64", SCAN, &finest, PK_FLOAT32}, {"scan_float16", SCAN, &fine, PK_FLOAT16},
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

typedef struct network {
    pk_voxel_grid grid;
    int max_points, max_voxels;
} network;

static const network pointpillars = {
    {.size = {0.16, 0.16, 4}, .min = {0, -39.68, -3}, .max = {69.12, 39.68, 1}}, 32, 40000};
static const network centerpoint = {
    {.size = {0.075, 0.075, 0.2}, .min = {-54, -54, -5}, .max = {54, 54, 3}}, 10, 160000};

typedef struct voxelize_workload {
    const char *name;
    const network *network;
    cloud_name cloud;
    pk_type type;
    bool means;
} voxelize_workload;

static const voxelize_workload voxelize_workloads[] = {
    {"scan_pointpillars", &pointpillars, SCAN, PK_FLOAT32, false},
    {"front_pointpillars", &pointpillars, FRONT, PK_FLOAT32, false},
    {"sweeps_centerpoint", &centerpoint, SWEEPS, PK_FLOAT32, false},
    {"sweeps_centerpoint_means", &centerpoint, SWEEPS, PK_FLOAT32, true},
    {"scan_pointpillars_float16", &pointpillars, SCAN, PK_FLOAT16, false},
    {"sweeps_centerpoint_means_float16", &centerpoint, SWEEPS, PK_FLOAT16, true},
};

static pk_view whole_rows(cloud_name name) {
    pk_view cloud = workload_cloud(name);
    return pk_array(cloud.data, PK_FLOAT32, cloud.rows, 4);
}

static void voxelize(bench *b, const void *argument) {
    const voxelize_workload *w = argument;
    const network *n = w->network;
    pk_view points = bench_input(b, bench_convert(b, whole_rows(w->cloud), w->type));
    pk_voxelize_outputs out = {.voxel_counts = bench_output(b, pk_array(NULL, PK_INT32, 1, 1)),
                               .cells = bench_output(b, pk_array(NULL, PK_INT32, n->max_voxels, 3)),
                               .point_counts =
                                   bench_output(b, pk_array(NULL, PK_INT32, n->max_voxels, 1))};
    if (w->means)
        out.means = bench_output(b, pk_array(NULL, w->type, n->max_voxels, 4));
    else
        out.voxels = bench_output(b, pk_grouped(NULL, w->type, n->max_voxels, n->max_points, 4));
    TIME(b, pk_voxelize(b->ctx, points, &n->grid, n->max_points, n->max_voxels, &out));
}

static int32_t count_voxels(bench *b, const voxelize_workload *w) {
    const network *n = w->network;
    int32_t count = 0;
    pk_voxelize_outputs out = {.voxel_counts = pk_array(&count, PK_INT32, 1, 1)};
    bench_check(b, pk_voxelize(b->ctx, workload_cloud(w->cloud), &n->grid, n->max_points,
                               n->max_voxels, &out));
    return count;
}

/* A table with an entry for every cell, kept between calls and cleared only where it was used. */
static void dense_table(bench *b, const void *argument) {
    const voxelize_workload *w = argument;
    const network n = *w->network;
    const pk_view points = workload_cloud(w->cloud);
    const plain_grid grid = make_plain_grid(b, &n.grid);
    int32_t *table = bench_memory(b, grid.cells[0] * grid.cells[1] * grid.cells[2], sizeof *table);
    int32_t *counts = bench_memory(b, n.max_voxels, sizeof *counts), count = 0, cell[3];
    int32_t(*cells)[3] = bench_memory(b, n.max_voxels, sizeof *cells);
    float(*slots)[4] = bench_memory(b, (int64_t)n.max_voxels * n.max_points, sizeof *slots);
    while (timer_running(b->clock)) {
        count = 0;
        for (int64_t i = 0; i < points.rows; i++) {
            const float *point = (const float *)points.data + 4 * i;
            int64_t key = plain_key(&grid, point, cell);
            if (key < 0 || (!table[key] && count == n.max_voxels))
                continue;
            if (!table[key]) {
                memset(slots[count * n.max_points], 0, (size_t)n.max_points * sizeof *slots);
                memcpy(cells[count], cell, sizeof cell);
                counts[count] = 0;
                table[key] = ++count;
            }
            int32_t voxel = table[key] - 1;
            if (counts[voxel] < n.max_points)
                memcpy(slots[voxel * n.max_points + counts[voxel]++], point, sizeof *slots);
        }
        for (int32_t v = 0; v < count; v++)
            table[(cells[v][0] * grid.cells[1] + cells[v][1]) * grid.cells[2] + cells[v][2]] = 0;
    }
    if (count != count_voxels(b, w))
        timer_fail(b->clock, "the baseline finds other voxels");
}

static void memory_floor(bench *b, const void *argument) {
    const voxelize_workload *w = argument;
    size_t size = (size_t)count_voxels(b, w) * (size_t)w->network->max_points * sizeof(float[4]);
    void *voxels = bench_memory(b, 1, size);
    while (timer_running(b->clock))
        bench_keep(memset(voxels, 0, size));
}

BENCHMARKS(voxelize) {
    for (int i = 0; i < LENGTH(voxelize_workloads); i++) {
        const voxelize_workload *w = &voxelize_workloads[i];
        add_operator("voxelize", w->name, voxelize, w);
        if (w->type != PK_FLOAT32 || w->means)
            continue;
        add_baseline("voxelize", w->name, "plain_loop", dense_table, w);
        add_baseline("voxelize", w->name, "memory_floor", memory_floor, w);
    }
}

BENCHMARKS(voxel_keys) {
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
