#include <string.h>

#include "bench.h"
#include "workloads.h"

enum { SCALES = 2 };

typedef struct workload {
    const char *name;
    cloud_name cloud;
    int queries, channels;
    float radii[SCALES];
    pk_type type;
    bool channels_first;
} workload;

static const int caps[SCALES] = {16, 32};

/* The first two layers of PointRCNN, on the sizes at hand. */
static const workload workloads[] = {
    {"front_4096_r0.1_r0.5_c1", FRONT, 4096, 1, {0.1F, 0.5F}, PK_FLOAT32, false},
    {"front_4096_r0.1_r0.5_c1_first", FRONT, 4096, 1, {0.1F, 0.5F}, PK_FLOAT32, true},
    {"front_1024_r0.5_r1_c96", FRONT, 1024, 96, {0.5F, 1}, PK_FLOAT32, false},
    {"front_1024_r0.5_r1_c96_first", FRONT, 1024, 96, {0.5F, 1}, PK_FLOAT32, true},
    {"front_1024_r0.5_r1_c96_first_float16", FRONT, 1024, 96, {0.5F, 1}, PK_FLOAT16, true},
};

static pk_view in_order(const workload *w, pk_view view) {
    return w->channels_first ? pk_channels_first(view) : view;
}

static pk_view make_features(bench *b, const workload *w) {
    return bench_input(
        b, in_order(w, pk_array(NULL, w->type, workload_cloud(w->cloud).rows, w->channels)));
}

static pk_view make_grouped(bench *b, const workload *w, int scale, int channels) {
    return bench_output(b,
                        in_order(w, pk_grouped(NULL, w->type, w->queries, caps[scale], channels)));
}

static void query_and_group(bench *b, const void *argument) {
    const workload *w = argument;
    pk_view points = bench_input(b, workload_cloud(w->cloud)), features = make_features(b, w);
    pk_view queries = bench_input(b, workload_samples(w->cloud, w->queries));
    pk_group_scale scales[SCALES];
    for (int i = 0; i < SCALES; i++)
        scales[i] = (pk_group_scale){
            .radius = w->radii[i],
            .k = caps[i],
            .grouped = make_grouped(b, w, i, 3 + w->channels),
            .indices = bench_output(b, pk_array(NULL, PK_INT32, w->queries, caps[i]))};
    TIME(b, pk_query_and_group(b->ctx, points, queries, features, NULL, scales, SCALES));
}

/* This library's own ball query and grouping, without the subtraction and the concatenation. */
static void separate_calls(bench *b, const void *argument) {
    const workload *w = argument;
    const pk_view points = workload_cloud(w->cloud), features = make_features(b, w);
    const pk_view queries = workload_samples(w->cloud, w->queries);
    const pk_view coordinates = pk_points(points.data, points.rows, points.row_stride);
    pk_view indices[SCALES], offsets[SCALES], grouped[SCALES];
    for (int i = 0; i < SCALES; i++) {
        indices[i] = bench_output(b, pk_array(NULL, PK_INT32, w->queries, caps[i]));
        offsets[i] = make_grouped(b, w, i, 3);
        grouped[i] = make_grouped(b, w, i, w->channels);
    }
    while (timer_running(b->clock)) {
        for (int i = 0; i < SCALES; i++) {
            bench_check(b, pk_ball_query(b->ctx, points, queries, w->radii[i], caps[i], NULL,
                                         indices[i], pk_none()));
            bench_check(b, pk_group(b->ctx, coordinates, indices[i], offsets[i]));
            bench_check(b, pk_group(b->ctx, features, indices[i], grouped[i]));
        }
    }
}

static void memory_floor(bench *b, const void *argument) {
    const workload *w = argument;
    size_t size = (size_t)w->queries * (caps[0] + caps[1]) * (3 + w->channels) * sizeof(float);
    void *grouped = bench_memory(b, 1, size);
    while (timer_running(b->clock))
        bench_keep(memset(grouped, 0, size));
}

BENCHMARKS(query_and_group) {
    for (const workload *w = workloads; w < workloads + LENGTH(workloads); w++) {
        add_operator("query_and_group", w->name, query_and_group, w);
        if (w->type != PK_FLOAT32)
            continue;
        add_baseline("query_and_group", w->name, "separate_calls", separate_calls, w);
        add_baseline("query_and_group", w->name, "memory_floor", memory_floor, w);
    }
}
