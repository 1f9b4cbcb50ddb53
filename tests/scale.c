/* A large cloud through every operator whose work is near-linear in its points. The cloud is a
 * lattice, so that every result is known without a search. usage: scale MILLIONS [FAMILY] */
#include <err.h>
#include <math.h>
#include <pointkern/pointkern.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

/* Point i is at (i / SLICE, i / HEIGHT % WIDTH, i % HEIGHT), and its one feature is its z + 1. A
 * column is the points that share x and y. */
enum { WIDTH = 1000, HEIGHT = 10, SLICE = WIDTH * HEIGHT };
static int64_t count, columns;
static float (*rows)[4];
static pk_view points, features, none;

static pk_context *ctx;
static struct timespec started;

static void start_call(void) {
    if (pk_create(NULL, &ctx) != PK_OK)
        errx(1, "%s", pk_error(NULL));
    clock_gettime(CLOCK_MONOTONIC, &started);
}

static void finish_call(const char *text, pk_status status) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (status != PK_OK)
        errx(1, "%s", pk_error(ctx));
    printf("%-32.*s %7.3f s %6zu MB of scratch\n", (int)strcspn(text, "("), text,
           (double)(now.tv_sec - started.tv_sec) + 1e-9 * (double)(now.tv_nsec - started.tv_nsec),
           pk_arena_size(ctx) / 1000000);
    pk_destroy(ctx);
}

#define TIME(call) (start_call(), finish_call(#call, call))

static void expect(bool holds, const char *text, int64_t at) {
    if (!holds)
        errx(1, "at %ld, this fails: %s", (long)at, text);
}

#define FOR_ALL(i, end, condition)                                                                 \
    for (int64_t i = 0; i < (end); i++)                                                            \
    expect(condition, #condition, i)

static void *blocks[16];
static int block_count;

/* Lives until the family ends. Its pages are touched, so that times leave their faults out. */
static void *words(int64_t length) {
    void *block = blocks[block_count++] = malloc((size_t)length * 4);
    if (!block)
        errx(1, "out of memory");
    return memset(block, 0xff, (size_t)length * 4);
}

static pk_view integers(const int32_t *data, int64_t length, int64_t channels) {
    return pk_array(data, PK_INT32, length, channels);
}
static pk_view floats(const float *data, int64_t length, int64_t channels) {
    return pk_array(data, PK_FLOAT32, length, channels);
}

/* The `rank`th lowest of the points at distance 1 from point i, of which there are at least 3. */
static int64_t neighbor(int64_t i, int rank) {
    const int64_t steps[] = {-SLICE, -HEIGHT, -1, 1, HEIGHT, SLICE};
    const bool exists[] = {rows[i][0] > 0,          rows[i][1] > 0,         rows[i][2] > 0,
                           rows[i][2] < HEIGHT - 1, rows[i][1] < WIDTH - 1, i + SLICE < count};
    int at = 0;
    while (!exists[at] || rank-- > 0)
        at++;
    return i + steps[at];
}

static void searches(void) {
    int32_t *found = words(3 * count);
    float *grouped = words(4 * count);
    const pk_ball_query_options ring = {.min_radius = 0.5F};
    TIME(pk_ball_query(ctx, points, points, 1.1F, 3, &ring, integers(found, count, 3), none));
    FOR_ALL(i, 3 * count, found[i] == neighbor(i / 3, i % 3));
    TIME(pk_nearest_neighbors(ctx, points, points, 3, NULL, integers(found, count, 3), none));
    FOR_ALL(i, 3 * count, found[i] == (i % 3 ? neighbor(i / 3, i % 3 - 1) : i / 3));
    const pk_group_scale scale = {
        .radius = 1.1F, .k = 1, .min_radius = 0.5F, .grouped = floats(grouped, count, 4)};
    TIME(pk_query_and_group(ctx, points, points, features, NULL, &scale, 1));
    FOR_ALL(i, 4 * count,
            grouped[i] == rows[neighbor(i / 4, 0)][i % 4] - (i % 4 < 3 ? rows[i / 4][i % 4] : 0));
}

/* Brute force follows the first picks. */
static void sampling(void) {
    enum { PICKS = 1024, FOLLOWED = 16 };
    int32_t picks[PICKS], by_features[FOLLOWED];
    float *nearest = words(count);
    TIME(pk_farthest_point_sample(ctx, points, NULL, integers(picks, PICKS, 1)));
    TIME(pk_farthest_feature_sample(ctx, points, NULL, integers(by_features, FOLLOWED, 1)));
    for (int64_t pick = 0, farthest = 0; pick < FOLLOWED; pick++) {
        expect(picks[pick] == farthest && by_features[pick] == farthest, "the farthest is picked",
               pick);
        const float *from = rows[farthest];
        farthest = 0;
        for (int64_t i = 0; i < count; i++) {
            const float x = rows[i][0] - from[0], y = rows[i][1] - from[1],
                        z = rows[i][2] - from[2];
            const float distance = x * x + y * y + z * z;
            nearest[i] = pick == 0 || distance < nearest[i] ? distance : nearest[i];
            farthest = nearest[i] > nearest[farthest] ? i : farthest;
        }
    }
}

static void selection(void) {
    enum { K = 64, STEP = 7919 }; /* a prime, so that the values are 0 to count - 1, shuffled */
    float *values = words(count);
    int32_t *positions = words(count);
    for (int64_t i = 0; i < count; i++)
        values[(i * STEP + STEP) % count] = (float)i;
    TIME(pk_top_k(ctx, floats(values, 1, count), K, integers(positions, 1, K), none));
    FOR_ALL(i, K, positions[i] == (i + 1) * STEP);
    TIME(pk_selection_sort(ctx, floats(values, 1, count), K, integers(positions, 1, count), none));
    FOR_ALL(i, count,
            positions[i] == (i < K                      ? (i + 1) * STEP
                             : i % STEP || i > K * STEP ? i
                                                        : i / STEP - 1));
}

static void grouping(void) {
    int32_t *mirrored = words(count), *column_of = words(count);
    float *out = words(count), *sums = words(columns);
    for (int64_t i = 0; i < count; i++) {
        mirrored[i] = (int32_t)(count - 1 - i);
        column_of[i] = (int32_t)(i / HEIGHT);
    }
    const pk_view indices = integers(mirrored, count, 1), numbers = integers(column_of, count, 1);
    const pk_view result = floats(out, count, 1), reduced = floats(sums, columns, 1);
    TIME(pk_group(ctx, features, indices, result));
    FOR_ALL(i, count, out[i] == HEIGHT - rows[i][2]);
    TIME(pk_interpolate(ctx, features, indices, features, result));
    FOR_ALL(i, count, out[i] == rows[i][3] * (HEIGHT - rows[i][2]));
    TIME(pk_group_gradient(ctx, features, indices, result));
    FOR_ALL(i, count, out[i] == HEIGHT - rows[i][2]);
    TIME(pk_interpolate_gradient(ctx, features, indices, features, result));
    FOR_ALL(i, count, out[i] == (HEIGHT - rows[i][2]) * (HEIGHT - rows[i][2]));
    TIME(pk_scatter(ctx, features, numbers, PK_REDUCE_SUM, reduced, none));
    FOR_ALL(i, columns, sums[i] == 55);
    TIME(pk_scatter_gradient(ctx, reduced, numbers, none, PK_REDUCE_MEAN, result));
    FOR_ALL(i, count, out[i] == 5.5F);
}

/* A voxel is a column. With y before x in the keys, they do not come sorted. */
static void voxels(void) {
    const int64_t length = count / SLICE;
    const pk_voxel_grid grid = {
        .size = {1, 1, HEIGHT}, .max = {(double)length, WIDTH, HEIGHT}, .order = PK_ORDER_ZYX};
    int32_t *keys = words(count), *found = words(3 * count), voxel_count = 0;
    float *means = words(4 * columns), *kept = words(4 * count);
    const pk_view counted = integers(&voxel_count, 1, 1);
    TIME(pk_voxel_keys(ctx, points, &grid, integers(keys, count, 1)));
    FOR_ALL(i, count, keys[i] == i / HEIGHT % WIDTH * length + i / SLICE);
    TIME(pk_voxel_cells(ctx, integers(keys, count, 1), &grid, integers(found, count, 3)));
    FOR_ALL(i, 3 * count, found[i] == (i % 3 ? rows[i / 3][2 - i % 3] : 0));
    const pk_unique_voxels_outputs unique = {counted, .order = integers(found, count, 1),
                                             .voxel_numbers = integers(found + count, count, 1)};
    TIME(pk_unique_voxels(ctx, integers(keys, count, 1), &unique));
    FOR_ALL(i, count,
            voxel_count == columns && found[count + i] == keys[i] &&
                found[keys[i] * HEIGHT + i % HEIGHT] == i);
    const pk_voxelize_outputs outputs = {counted, pk_grouped(kept, PK_FLOAT32, columns, HEIGHT, 4),
                                         .means = floats(means, columns, 4)};
    TIME(pk_voxelize(ctx, floats(*rows, count, 4), &grid, HEIGHT, columns, &outputs));
    FOR_ALL(i, 4 * count,
            voxel_count == columns && kept[i] == rows[i / 4][i % 4] &&
                means[i / 4 / HEIGHT * 4 + 3] == 5.5F);
}

/* Boxes of SIDE x SIDE columns tile the cloud. */
static void regions(void) {
    enum { SIDE = 100, ACROSS = WIDTH / SIDE, EACH = SIDE * SIDE * HEIGHT };
    const int64_t box_count = count / EACH, cells[3] = {SIDE / 2, SIDE / 2, 1};
    float(*tiles)[7] = words(7 * box_count), *pooled = words(4 * count), *gradient = words(count);
    int32_t *lowest = words(count), *counts = words(box_count);
    for (int64_t b = 0; b < box_count; b++) {
        const int64_t x = b / ACROSS * SIDE + SIDE / 2, y = b % ACROSS * SIDE + SIDE / 2;
        memcpy(tiles[b], (float[]){(float)x - 0.5F, (float)y - 0.5F, 0, SIDE, SIDE, HEIGHT, 0},
               sizeof *tiles);
    }
    const pk_view boxes = pk_boxes(tiles, box_count, PK_Z_BOTTOM);
    TIME(pk_points_in_boxes(ctx, points, boxes, integers(lowest, count, 1), none,
                            integers(counts, box_count, 1)));
    FOR_ALL(i, count,
            lowest[i] == i / SLICE / SIDE * ACROSS + i / HEIGHT % WIDTH / SIDE &&
                counts[lowest[i]] == EACH);
    TIME(pk_roi_point_pool(ctx, points, features, boxes, EACH, NULL,
                           pk_grouped(pooled, PK_FLOAT32, box_count, EACH, 4), none, none));
    for (int64_t i = 0; i < count; i++) {
        const int64_t slot = (i / SLICE % SIDE * SIDE + i / HEIGHT % SIDE) * HEIGHT + i % HEIGHT;
        FOR_ALL(c, 4, pooled[4 * (lowest[i] * EACH + slot) + c] == rows[i][c]);
    }
    const pk_view sums = pk_grouped(pooled, PK_FLOAT32, box_count, cells[0] * cells[1], 1);
    TIME(pk_roi_aware_pool(ctx, points, features, boxes, cells, PK_REDUCE_SUM, NULL, sums, none));
    FOR_ALL(i, columns / 4, pooled[i] == 4 * 55);
    TIME(pk_roi_aware_pool_gradient(ctx, sums, points, boxes, none, cells, PK_REDUCE_MEAN, NULL,
                                    floats(gradient, count, 1)));
    FOR_ALL(i, count, gradient[i] == 5.5F);
}

/* A unit square round each point. Each is paired with the one that is twice as long. */
static void boxes(void) {
    float(*squares)[7] = words(7 * count), (*longer)[7] = words(7 * count),
    (*slopes)[7] = words(7 * count), *ious = words(count);
    int32_t *kept = words(count), kept_count = 0;
    for (int64_t i = 0; i < count; i++) {
        memcpy(squares[i], (float[]){rows[i][0], rows[i][1], rows[i][2], 1, 1, 1, 0},
               sizeof *squares);
        memcpy(longer[i], squares[i], sizeof *longer);
        longer[i][3] = 2;
    }
    const pk_view first = pk_boxes(squares, count, PK_Z_CENTER),
                  second = pk_boxes(longer, count, PK_Z_CENTER);
    TIME(pk_box_overlap(ctx, pk_boxes(squares, 1, PK_Z_CENTER), first, NULL,
                        floats(ious, 1, count)));
    FOR_ALL(i, count, ious[i] == (i < HEIGHT));
    TIME(pk_box_overlap_pairs(ctx, first, second, NULL, floats(ious, count, 1)));
    FOR_ALL(i, count, fabsf(ious[i] - 0.5F) < 1e-5F);
    TIME(pk_box_overlap_pairs_gradient(ctx, first, second, features, NULL,
                                       floats(*slopes, count, 7), none));
    FOR_ALL(i, count, fabsf(slopes[i][3] - rows[i][3] / 2) < 1e-4F);
    TIME(pk_nms(ctx, first, features, none, 0.5F, NULL, integers(kept, count, 1),
                integers(&kept_count, 1, 1)));
    FOR_ALL(i, columns, kept_count == columns && kept[i] == i * HEIGHT + HEIGHT - 1);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } families[] = {{"searches", searches}, {"sampling", sampling}, {"selection", selection},
                    {"grouping", grouping}, {"voxels", voxels},     {"regions", regions},
                    {"boxes", boxes}};
    count = argc > 1 ? 1000000 * strtol(argv[1], NULL, 10) : 0;
    columns = count / HEIGHT;
    if (count <= 0)
        errx(2, "usage: scale MILLIONS [FAMILY]");
    rows = words(4 * count);
    for (int64_t i = 0; i < count; i++) {
        const int64_t x = i / SLICE, y = i / HEIGHT % WIDTH, z = i % HEIGHT;
        memcpy(rows[i], (float[]){(float)x, (float)y, (float)z, (float)z + 1}, sizeof *rows);
    }
    points = pk_points(rows, count, sizeof *rows);
    features = floats(&rows[0][3], count, 1);
    features.row_stride = sizeof *rows;
    for (size_t i = 0; i < sizeof families / sizeof *families; i++) {
        if (argc < 3 || !strcmp(argv[2], families[i].name))
            families[i].run();
        while (block_count > 1)
            free(blocks[--block_count]);
    }
    if (!ctx)
        errx(2, "no family is named %s", argv[2]);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("peak memory, with inputs and outputs: %ld MB\n", usage.ru_maxrss * 1024 / 1000000);
}
