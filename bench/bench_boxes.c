#include <stdlib.h>
#include <string.h>

#include "bench.h"
#include "workloads.h"

typedef enum variation { PLAIN, STRAY, MIXED_SIZES, LABELLED, TINY_CLOUDS } variation;

typedef struct workload {
    const char *name;
    int64_t boxes, objects;
    pk_type type;
    pk_nms_measure measure;
    float threshold;
    variation variation;
    int64_t columns; /* of a matrix: the last so many boxes, against the others */
} workload;

typedef struct proposals {
    float (*boxes)[7], *scores;
} proposals;

static proposals propose(bench *b, const workload *w) {
    proposals made = {bench_memory(b, w->boxes, sizeof *made.boxes),
                      bench_memory(b, w->boxes, sizeof(float))};
    workload_proposals(w->boxes, w->objects, made.boxes[0], made.scores);
    if (w->variation == STRAY)
        made.boxes[0][0] = -1e4F;
    for (int64_t i = 0; w->variation == MIXED_SIZES && i < w->boxes; i++) {
        float scale = i % 1000 == 0 ? 100 : ldexpf(1, (int)(i % 7) - 4);
        made.boxes[i][3] *= scale;
        made.boxes[i][4] *= scale;
    }
    return made;
}

static pk_view boxes_input(bench *b, const workload *w, const float *boxes, int64_t count) {
    pk_view view = bench_input(b, bench_convert(b, pk_boxes(boxes, count, PK_Z_CENTER), w->type));
    view.z_origin = PK_Z_CENTER;
    return view;
}

/* The plain method: reject by bounding circles, then clip one box's outline by the other's sides.
 */
static float plain_iou(const float *a, const float *b) {
    float x = b[0] - a[0], y = b[1] - a[1], a_area = a[3] * a[4], b_area = b[3] * b[4];
    if (2 * (x * x + y * y) > a[3] * a[3] + a[4] * a[4] + b[3] * b[3] + b[4] * b[4])
        return 0;
    float c = cosf(a[6]), s = sinf(a[6]), turn_c = cosf(b[6] - a[6]), turn_s = sinf(b[6] - a[6]);
    float outline[2][16][2] = {0}, area = 0;
    int count = 4;
    for (int i = 0; i < 4; i++) {
        float u = (i % 3 ? -b[3] : b[3]) / 2, v = (i < 2 ? b[4] : -b[4]) / 2;
        outline[0][i][0] = x * c + y * s + u * turn_c - v * turn_s;
        outline[0][i][1] = y * c - x * s + u * turn_s + v * turn_c;
    }
    for (int side = 0; side < 4; side++) {
        float(*from)[2] = outline[side % 2], (*to)[2] = outline[1 - side % 2];
        float sign = side < 2 ? 1 : -1, half = a[3 + side % 2] / 2;
        int kept = 0;
        for (int i = 0, last = count - 1; i < count; last = i++) {
            float before = sign * from[last][side % 2] - half,
                  here = sign * from[i][side % 2] - half;
            for (int axis = 0; axis < 2 && before * here < 0; axis++)
                to[kept][axis] = from[last][axis] +
                                 before / (before - here) * (from[i][axis] - from[last][axis]);
            kept += before * here < 0;
            if (here <= 0)
                memcpy(to[kept++], from[i], sizeof *to);
        }
        count = kept;
    }
    for (int i = 0, last = count - 1; i < count; last = i++)
        area +=
            (outline[0][last][0] * outline[0][i][1] - outline[0][i][0] * outline[0][last][1]) / 2;
    return area / (a_area + b_area - area);
}

/* Pairs: each box of the first half overlaps the one in its place in the second. */

static const workload pair_workloads[] = {
    {"100000", 200000, 100, .type = PK_FLOAT32},
    {"100000_volume", 200000, 100, .type = PK_FLOAT32, .measure = PK_NMS_VOLUME},
    {"100000_float16", 200000, 100, .type = PK_FLOAT16},
    {"100000_float64", 200000, 100, .type = PK_FLOAT64},
};

static void time_pairs(bench *b, const workload *w, bool gradient) {
    const int64_t count = w->boxes / 2;
    const proposals p = propose(b, w);
    const pk_overlap_options options = {.by_volume = w->measure == PK_NMS_VOLUME};
    pk_view first = boxes_input(b, w, p.boxes[0], count),
            second = boxes_input(b, w, p.boxes[count], count);
    pk_view out = bench_output(b, pk_array(NULL, w->type, count, gradient ? 7 : 1));
    if (!gradient) {
        TIME(b, pk_box_overlap_pairs(b->ctx, first, second, &options, out));
        return;
    }
    pk_view upstream = bench_input(b, pk_array(p.scores, PK_FLOAT32, count, 1));
    pk_view second_out = bench_output(b, pk_array(NULL, w->type, count, 7));
    TIME(b,
         pk_box_overlap_pairs_gradient(b->ctx, first, second, upstream, &options, out, second_out));
}

static void pairs(bench *b, const void *argument) { time_pairs(b, argument, false); }
static void gradient(bench *b, const void *argument) { time_pairs(b, argument, true); }

static void plain_pairs(bench *b, const void *argument) {
    const workload *w = argument;
    const proposals p = propose(b, w);
    while (timer_running(b->clock)) {
        for (int64_t i = 0; i < w->boxes / 2; i++)
            p.scores[i] = plain_iou(p.boxes[i], p.boxes[w->boxes / 2 + i]);
        bench_keep(p.scores);
    }
}

/* Matrices */

static const workload matrix_workloads[] = {
    {"1000x1000", 2000, 50, PK_FLOAT32, .columns = 1000},
    {"100000x20", 100020, 100, PK_FLOAT32, .columns = 20},
    {"300x300_one_pile", 600, 1, PK_FLOAT32, .columns = 300},
    {"1000x1000_float16", 2000, 50, PK_FLOAT16, .columns = 1000},
};

static void matrix(bench *b, const void *argument) {
    const workload *w = argument;
    const int64_t rows = w->boxes - w->columns;
    const proposals p = propose(b, w);
    pk_view first = boxes_input(b, w, p.boxes[0], rows),
            second = boxes_input(b, w, p.boxes[rows], w->columns);
    pk_view overlaps = bench_output(b, pk_array(NULL, w->type, rows, w->columns));
    TIME(b, pk_box_overlap(b->ctx, first, second, NULL, overlaps));
}

static void time_plain_matrix(bench *b, const workload *w, bool only_clears) {
    const int64_t rows = w->boxes - w->columns;
    const proposals p = propose(b, w);
    float *ious = bench_memory(b, rows * w->columns, sizeof *ious);
    while (timer_running(b->clock)) {
        if (only_clears)
            memset(ious, 0, (size_t)(rows * w->columns) * sizeof *ious);
        for (int64_t i = 0; i < rows && !only_clears; i++)
            for (int64_t j = 0; j < w->columns; j++)
                ious[i * w->columns + j] = plain_iou(p.boxes[i], p.boxes[rows + j]);
        bench_keep(ious);
    }
}

static void plain_matrix(bench *b, const void *argument) { time_plain_matrix(b, argument, false); }
static void clear_matrix(bench *b, const void *argument) { time_plain_matrix(b, argument, true); }

/* NMS */

static const workload nms_workloads[] = {
    {"100_t0.1", 100, 20, PK_FLOAT32, .threshold = 0.1F},
    {"4096_t0.1", 4096, 100, PK_FLOAT32, .threshold = 0.1F},
    {"9000_t0.8", 9000, 100, PK_FLOAT32, .threshold = 0.8F},
    {"9000_t0.8_without_yaw", 9000, 100, PK_FLOAT32, PK_NMS_BEV_WITHOUT_YAW, .threshold = 0.8F},
    {"9000_t0.8_volume", 9000, 100, PK_FLOAT32, PK_NMS_VOLUME, .threshold = 0.8F},
    {"4096_distance2", 4096, 100, PK_FLOAT32, PK_NMS_CENTER_DISTANCE, .threshold = 2},
    {"4096_t0.1_float16", 4096, 100, PK_FLOAT16, .threshold = 0.1F},
    {"4096_t0.1_stray", 4096, 100, PK_FLOAT32, .threshold = 0.1F, .variation = STRAY},
    {"4096_t0.1_labels", 4096, 100, PK_FLOAT32, .threshold = 0.1F, .variation = LABELLED},
    {"500_clouds_of_20_t0.1", 10000, 5, PK_FLOAT32, .threshold = 0.1F, .variation = TINY_CLOUDS},
    {"40000_t0.1", 40000, 1000, PK_FLOAT32, .threshold = 0.1F},
    {"400000_t0.1", 400000, 10000, PK_FLOAT32, .threshold = 0.1F},
    {"400000_t0.1_scattered", 400000, 400000, PK_FLOAT32, .threshold = 0.1F},
    {"400000_t0.1_mixed_sizes", 400000, 10000, PK_FLOAT32, .threshold = 0.1F,
     .variation = MIXED_SIZES},
    {"400000_t0.5_one_pile", 400000, 1, PK_FLOAT32, .threshold = 0.5F},
};

static void nms(bench *b, const void *argument) {
    const workload *w = argument;
    const proposals p = propose(b, w);
    const pk_nms_options options = {.measure = w->measure};
    pk_view boxes = boxes_input(b, w, p.boxes[0], w->boxes), labels = pk_none();
    pk_view scores =
        bench_input(b, bench_convert(b, pk_array(p.scores, PK_FLOAT32, w->boxes, 1), w->type));
    pk_view kept = bench_output(b, pk_array(NULL, PK_INT32, w->boxes, 1));
    const int64_t parts = w->variation == TINY_CLOUDS ? 500 : 1;
    if (w->variation == LABELLED) {
        int32_t *classes = bench_memory(b, w->boxes, sizeof *classes);
        for (int64_t i = 0; i < w->boxes; i++)
            classes[i] = (int32_t)(i % 3);
        labels = bench_input(b, pk_array(classes, PK_INT32, w->boxes, 1));
    }
    pk_view *divided[] = {&boxes, &scores, &kept};
    for (int i = 0; i < 3; i++) {
        divided[i]->clouds *= parts;
        divided[i]->rows /= parts;
        divided[i]->cloud_stride = divided[i]->rows * divided[i]->row_stride;
    }
    pk_view counts = bench_output(b, pk_array(NULL, PK_INT32, parts, 1));
    TIME(b, pk_nms(b->ctx, boxes, scores, labels, w->threshold, &options, kept, counts));
}

static int by_falling_score(const void *a, const void *b) {
    float first = **(const float *const *)a, second = **(const float *const *)b;
    return (first < second) - (first > second);
}

static void plain_nms(bench *b, const void *argument) {
    const workload *w = argument;
    const proposals p = propose(b, w);
    const float **ranked = (const float **)bench_memory(b, w->boxes, sizeof *ranked);
    int32_t *kept = bench_memory(b, w->boxes, sizeof *kept), count = 0, ours = 0;
    while (timer_running(b->clock)) {
        for (int64_t i = 0; i < w->boxes; i++)
            ranked[i] = p.scores + i;
        qsort((void *)ranked, (size_t)w->boxes, sizeof *ranked, by_falling_score);
        count = 0;
        for (int64_t i = 0; i < w->boxes; i++) {
            int32_t row = (int32_t)(ranked[i] - p.scores), passed = 0;
            while (passed < count && plain_iou(p.boxes[kept[passed]], p.boxes[row]) <= w->threshold)
                passed++;
            if (passed == count)
                kept[count++] = row;
        }
    }
    bench_check(b,
                pk_nms(b->ctx, pk_boxes(p.boxes, w->boxes, PK_Z_CENTER),
                       pk_array(p.scores, PK_FLOAT32, w->boxes, 1), pk_none(), w->threshold, NULL,
                       pk_array(kept, PK_INT32, w->boxes, 1), pk_array(&ours, PK_INT32, 1, 1)));
    if (abs(ours - count) > count / 500)
        timer_fail(b->clock, "the baseline keeps other boxes");
}

BENCHMARKS(boxes) {
    for (const workload *w = pair_workloads; w < pair_workloads + LENGTH(pair_workloads); w++) {
        add_operator("box_overlap_pairs", w->name, pairs, w);
        if (w == pair_workloads)
            add_baseline("box_overlap_pairs", w->name, "plain_loop", plain_pairs, w);
        add_operator("box_overlap_pairs_gradient", w->name, gradient, w);
    }
    for (const workload *w = matrix_workloads; w < matrix_workloads + LENGTH(matrix_workloads);
         w++) {
        add_operator("box_overlap", w->name, matrix, w);
        if (w->type != PK_FLOAT32)
            continue;
        add_baseline("box_overlap", w->name, "plain_loop", plain_matrix, w);
        add_baseline("box_overlap", w->name, "memory_floor", clear_matrix, w);
    }
    for (const workload *w = nms_workloads; w < nms_workloads + LENGTH(nms_workloads); w++) {
        add_operator("nms", w->name, nms, w);
        if (w < nms_workloads + 3)
            add_baseline("nms", w->name, "plain_loop", plain_nms, w);
    }
}
