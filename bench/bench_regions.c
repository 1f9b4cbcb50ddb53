#include <string.h>

#include "bench.h"
#include "workloads.h"

typedef enum wanted { LOWEST, MASK, COUNTS } wanted;

typedef struct workload {
    const char *name;
    cloud_name cloud;
    int64_t boxes, objects;
    pk_type type;
    bool on_points; /* boxes round points of the cloud, so that few are empty */
    wanted output;
    int64_t samples, channels;
    bool samples_last;
    pk_reduction reduction;
} workload;

static const workload searches[] = {
    {"scan_128_lowest", SCAN, 128, 20, .type = PK_FLOAT32},
    {"scan_128_lowest_float16", SCAN, 128, 20, .type = PK_FLOAT16},
    {"scan_128_lowest_float64", SCAN, 128, 20, .type = PK_FLOAT64},
    {"scan_128_on_points_lowest", SCAN, 128, 20, .type = PK_FLOAT32, true},
    {"scan_128_on_points_counts", SCAN, 128, 20, .type = PK_FLOAT32, true, COUNTS},
    {"scan_128_mask", SCAN, 128, 20, .type = PK_FLOAT32, false, MASK},
    {"scan_1_lowest", SCAN, 1, 1, .type = PK_FLOAT32},
    {"scan_4096_lowest", SCAN, 4096, 100, .type = PK_FLOAT32},
    {"front_128_lowest", FRONT, 128, 20, .type = PK_FLOAT32},
};

static const workload point_pools[] = {
    {"front_128_s512_c130", FRONT, 128, 20, .type = PK_FLOAT32, true, .samples = 512, 130},
    {"front_128_s512_c130_float16", FRONT, 128, 20, .type = PK_FLOAT16, true, .samples = 512, 130},
    {"front_128_s512_c130_samples_last", FRONT, 128, 20, .type = PK_FLOAT32, true, .samples = 512,
     130, true},
    {"scan_512_s256_c1", SCAN, 512, 50, PK_FLOAT32, true, .samples = 256, 1},
};

enum { SIDE = 14, CELLS = SIDE * SIDE * SIDE };
static const int64_t grid[3] = {SIDE, SIDE, SIDE};

static const workload aware_pools[] = {
    {"front_128_c16_max", FRONT, 128, 20, PK_FLOAT32, true, .channels = 16,
     .reduction = PK_REDUCE_MAX},
    {"front_128_c4_mean", FRONT, 128, 20, PK_FLOAT32, true, .channels = 4,
     .reduction = PK_REDUCE_MEAN},
    {"front_128_c16_mean_float16", FRONT, 128, 20, PK_FLOAT16, true, .channels = 16,
     .reduction = PK_REDUCE_MEAN},
};

static pk_view proposals(bench *b, const workload *w) {
    float(*boxes)[7] = bench_memory(b, w->boxes, sizeof *boxes);
    float *scores = bench_memory(b, w->boxes, sizeof *scores);
    workload_proposals(w->boxes, w->objects, boxes[0], scores);
    if (w->on_points) {
        const pk_view cloud = workload_cloud(w->cloud);
        float(*objects)[7] = memcpy(bench_memory(b, w->objects, sizeof *objects), boxes,
                                    (size_t)w->objects * sizeof *objects);
        rng source = {1};
        for (int64_t i = 0; i < w->objects; i++)
            memcpy(objects[i], (const float *)cloud.data + 4 * random_below(&source, cloud.rows),
                   sizeof(float[3]));
        propose_boxes(&source, objects[0], w->objects, boxes[0], scores, w->boxes);
    }
    pk_view view = bench_convert(b, pk_boxes(boxes, w->boxes, PK_Z_CENTER), w->type);
    view.z_origin = PK_Z_CENTER;
    return view;
}

static pk_view points_of(bench *b, const workload *w) {
    return bench_convert(b, workload_cloud(w->cloud), w->type);
}

static pk_view random_features(bench *b, const workload *w, int64_t rows) {
    float *values = bench_memory(b, rows * w->channels, sizeof *values);
    rng source = {2};
    for (int64_t i = 0; i < rows * w->channels; i++)
        values[i] = (float)random_between(&source, -1, 1);
    return bench_convert(b, pk_array(values, PK_FLOAT32, rows, w->channels), w->type);
}

static void points_in_boxes(bench *b, const void *argument) {
    const workload *w = argument;
    const int64_t rows = workload_cloud(w->cloud).rows;
    pk_view points = bench_input(b, points_of(b, w)), boxes = bench_input(b, proposals(b, w));
    pk_view outputs[3] = {0};
    const pk_view shapes[3] = {pk_array(NULL, PK_INT32, rows, 1),
                               pk_array(NULL, PK_UINT8, rows, w->boxes),
                               pk_array(NULL, PK_INT32, w->boxes, 1)};
    outputs[w->output] = bench_output(b, shapes[w->output]);
    TIME(b, pk_points_in_boxes(b->ctx, points, boxes, outputs[LOWEST], outputs[MASK],
                               outputs[COUNTS]));
}

static void roi_point_pool(bench *b, const void *argument) {
    const workload *w = argument;
    pk_view points = bench_input(b, points_of(b, w)), boxes = bench_input(b, proposals(b, w));
    pk_view features = bench_input(b, random_features(b, w, points.rows));
    pk_view pooled =
        bench_output(b, pk_grouped(NULL, w->type, w->boxes, w->samples, 3 + w->channels));
    pk_view empty = bench_output(b, pk_array(NULL, PK_INT32, w->boxes, 1));
    if (w->samples_last) {
        pooled.sample_stride = pk_type_size(w->type);
        pooled.channel_stride = w->samples * pooled.sample_stride;
    }
    TIME(b, pk_roi_point_pool(b->ctx, points, features, boxes, w->samples, NULL, pooled, empty,
                              pk_none()));
}

static void time_aware_pool(bench *b, const workload *w, bool is_gradient) {
    pk_view points = bench_input(b, points_of(b, w)), boxes = bench_input(b, proposals(b, w));
    pk_view features = bench_input(b, random_features(b, w, points.rows)), argmax = pk_none();
    pk_view pooled = bench_output(b, pk_grouped(NULL, w->type, w->boxes, CELLS, w->channels));
    if (w->reduction == PK_REDUCE_MAX)
        argmax = bench_output(b, pk_grouped(NULL, PK_INT32, w->boxes, CELLS, w->channels));
    if (!is_gradient) {
        TIME(b, pk_roi_aware_pool(b->ctx, points, features, boxes, grid, w->reduction, NULL, pooled,
                                  argmax));
        return;
    }
    pk_view gradient = bench_output(b, pk_array(NULL, w->type, points.rows, w->channels));
    bench_check(b, pk_roi_aware_pool(b->ctx, points, features, boxes, grid, w->reduction, NULL,
                                     pooled, argmax));
    TIME(b, pk_roi_aware_pool_gradient(b->ctx, pooled, points, boxes, argmax, grid, w->reduction,
                                       NULL, gradient));
}

static void aware_pool(bench *b, const void *argument) { time_aware_pool(b, argument, false); }
static void aware_gradient(bench *b, const void *argument) { time_aware_pool(b, argument, true); }

/* The plain loops take a box at a time, with its sine and cosine worked out once. */
typedef struct plain_box {
    const float *fields;
    float cos, sin, at[3];
} plain_box;

static plain_box plain_box_at(pk_view boxes, int64_t row) {
    const float *fields = (const float *)boxes.data + 7 * row;
    return (plain_box){.fields = fields, cosf(fields[6]), sinf(fields[6])};
}

static inline bool holds(plain_box *box, pk_view points, int64_t row) {
    const float *point = (const float *)points.data + 4 * row, *f = box->fields;
    float x = point[0] - f[0], y = point[1] - f[1];
    box->at[0] = x * box->cos + y * box->sin;
    box->at[1] = y * box->cos - x * box->sin;
    box->at[2] = point[2] - f[2];
    return fabsf(box->at[0]) < f[3] / 2 && fabsf(box->at[1]) < f[4] / 2 &&
           fabsf(box->at[2]) <= f[5] / 2;
}

static void plain_search(bench *b, const void *argument) {
    const pk_view points = points_of(b, argument), boxes = proposals(b, argument);
    int32_t *lowest = bench_memory(b, points.rows, sizeof *lowest);
    while (timer_running(b->clock)) {
        memset(lowest, -1, (size_t)points.rows * sizeof *lowest);
        for (int32_t row = (int32_t)boxes.rows - 1; row >= 0; row--) {
            plain_box box = plain_box_at(boxes, row);
            for (int64_t i = 0; i < points.rows; i++)
                if (holds(&box, points, i))
                    lowest[i] = row;
        }
        bench_keep(lowest);
    }
}

static void plain_point_pool(bench *b, const void *argument) {
    const workload w = *(const workload *)argument;
    const pk_view points = points_of(b, &w), boxes = proposals(b, &w);
    const float *features = random_features(b, &w, points.rows).data;
    const int64_t width = 3 + w.channels;
    float *pooled = bench_memory(b, w.boxes * w.samples * width, sizeof *pooled);
    int64_t *hits = bench_memory(b, w.samples, sizeof *hits);
    while (timer_running(b->clock)) {
        for (int64_t row = 0; row < w.boxes; row++) {
            plain_box box = plain_box_at(boxes, row);
            float *to = pooled + row * w.samples * width;
            int64_t count = 0;
            for (int64_t i = 0; i < points.rows && count < w.samples; i++)
                if (holds(&box, points, i))
                    hits[count++] = i;
            if (count == 0)
                memset(to, 0, (size_t)(w.samples * width) * sizeof *to);
            for (int64_t slot = 0; count > 0 && slot < w.samples; slot++, to += width) {
                memcpy(to, (const float *)points.data + 4 * hits[slot % count], sizeof(float[3]));
                memcpy(to + 3, features + hits[slot % count] * w.channels,
                       (size_t)w.channels * sizeof *to);
            }
        }
        bench_keep(pooled);
    }
}

static inline int64_t plain_cell(const plain_box *box) {
    int64_t cell = 0;
    for (int axis = 0; axis < 3; axis++) {
        int64_t step = (int64_t)((box->at[axis] / box->fields[3 + axis] + 0.5F) * SIDE);
        cell = cell * SIDE + (step < SIDE ? step : SIDE - 1);
    }
    return cell;
}

/* The maximum and its points, or their gradient. */
static void time_plain_maximum(bench *b, const workload w, bool is_gradient) {
    const pk_view points = points_of(b, &w), boxes = proposals(b, &w);
    const size_t size = (size_t)(CELLS * w.channels) * sizeof(float);
    float *features = random_features(b, &w, points.rows).data,
          *pooled = bench_memory(b, w.boxes, size);
    int32_t *argmax = bench_memory(b, w.boxes, size);
    for (bool forward = true; timer_running(b->clock); forward = !is_gradient) {
        if (!forward)
            memset(features, 0, (size_t)(points.rows * w.channels) * sizeof *features);
        for (int64_t row = 0; row < w.boxes; row++) {
            plain_box box = plain_box_at(boxes, row);
            if (forward) {
                memset(pooled + row * CELLS * w.channels, 0, size);
                memset(argmax + row * CELLS * w.channels, -1, size);
            }
            for (int32_t i = 0; i < points.rows; i++) {
                if (!holds(&box, points, i))
                    continue;
                int64_t at = (row * CELLS + plain_cell(&box)) * w.channels;
                for (float *f = features + i * w.channels; f < features + (i + 1) * w.channels;
                     f++, at++) {
                    if (!forward)
                        *f += argmax[at] == i ? pooled[at] : 0;
                    else if (argmax[at] < 0 || *f > pooled[at])
                        pooled[at] = *f, argmax[at] = i;
                }
            }
        }
        bench_keep(pooled);
    }
}

static void plain_maximum(bench *b, const void *w) {
    time_plain_maximum(b, *(const workload *)w, false);
}
static void plain_gradient(bench *b, const void *w) {
    time_plain_maximum(b, *(const workload *)w, true);
}

static void time_filling(bench *b, int64_t size) {
    void *output = memset(bench_memory(b, size, 1), 1, (size_t)size);
    while (timer_running(b->clock))
        bench_keep(memset(output, 0, (size_t)size));
}

static void fill_mask(bench *b, const void *argument) {
    const workload *w = argument;
    time_filling(b, workload_cloud(w->cloud).rows * w->boxes);
}

static void fill_samples(bench *b, const void *argument) {
    const workload *w = argument;
    time_filling(b, w->boxes * w->samples * (3 + w->channels) * pk_type_size(w->type));
}

static void fill_cells(bench *b, const void *argument) {
    const workload *w = argument;
    int64_t each = pk_type_size(w->type) + (w->reduction == PK_REDUCE_MAX ? 4 : 0);
    time_filling(b, w->boxes * CELLS * w->channels * each);
}

BENCHMARKS(regions) {
    for (const workload *w = searches; w < searches + LENGTH(searches); w++) {
        add_operator("points_in_boxes", w->name, points_in_boxes, w);
        if (w->output == MASK)
            add_baseline("points_in_boxes", w->name, "memory_floor", fill_mask, w);
        if (w->output == LOWEST && w->type == PK_FLOAT32 && w->boxes <= 128)
            add_baseline("points_in_boxes", w->name, "plain_loop", plain_search, w);
    }
    for (const workload *w = point_pools; w < point_pools + LENGTH(point_pools); w++) {
        add_operator("roi_point_pool", w->name, roi_point_pool, w);
        add_baseline("roi_point_pool", w->name, "memory_floor", fill_samples, w);
        if (w->type == PK_FLOAT32 && !w->samples_last)
            add_baseline("roi_point_pool", w->name, "plain_loop", plain_point_pool, w);
    }
    for (const workload *w = aware_pools; w < aware_pools + LENGTH(aware_pools); w++) {
        add_operator("roi_aware_pool", w->name, aware_pool, w);
        add_baseline("roi_aware_pool", w->name, "memory_floor", fill_cells, w);
        add_operator("roi_aware_pool_gradient", w->name, aware_gradient, w);
    }
    add_baseline("roi_aware_pool", aware_pools->name, "plain_loop", plain_maximum, aware_pools);
    add_baseline("roi_aware_pool_gradient", aware_pools->name, "plain_loop", plain_gradient,
                 aware_pools);
}
