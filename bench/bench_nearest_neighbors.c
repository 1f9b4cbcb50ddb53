#include "bench.h"
#include "kd_tree.h"
#include "workloads.h"

/* A count of 0 stands for the whole cloud, and any other for that many samples of it. */
typedef struct workload {
    const char *name;
    cloud_name cloud;
    int points, queries, k;
    pk_type type;
} workload;

static const workload workloads[] = {
    {"scan_itself_k16", SCAN, 0, 0, 16, PK_FLOAT32},
    {"front_4096_k32", FRONT, 0, 4096, 32, PK_FLOAT32},
    {"front_in_4096_k3", FRONT, 4096, 0, 3, PK_FLOAT32},
    {"room_2048_k64", ROOM, 0, 2048, 64, PK_FLOAT32},
    {"small_itself_k8", SMALL, 0, 0, 8, PK_FLOAT32},
    {"spoiled_4096_k32", SPOILED, 0, 4096, 32, PK_FLOAT32},
    {"front_4096_k32_float16", FRONT, 0, 4096, 32, PK_FLOAT16},
};

static pk_view part_of(const workload *w, int count) {
    return count ? workload_samples(w->cloud, count) : workload_cloud(w->cloud);
}

static void nearest_neighbors(bench *b, const void *argument) {
    const workload *w = argument;
    pk_view points = bench_input(b, bench_convert(b, part_of(w, w->points), w->type));
    pk_view queries = bench_input(b, bench_convert(b, part_of(w, w->queries), w->type));
    pk_view indices = bench_output(b, pk_array(NULL, PK_INT32, queries.rows, w->k));
    pk_view distances = bench_output(b, pk_array(NULL, PK_FLOAT32, queries.rows, w->k));
    TIME(b, pk_nearest_neighbors(b->ctx, points, queries, w->k, NULL, indices, distances));
}

static void nanoflann(bench *b, const workload *w, int leaf_size) {
    pk_view points = part_of(w, w->points), queries = part_of(w, w->queries);
    int64_t slots = queries.rows * w->k;
    int32_t *indices = bench_memory(b, slots, sizeof *indices);
    float *theirs = bench_memory(b, slots, sizeof *theirs),
          *ours = bench_memory(b, slots, sizeof *ours);
    while (timer_running(b->clock))
        kd_tree_nearest_neighbors(points, queries, w->k, leaf_size, indices, theirs);

    bench_check(b, pk_nearest_neighbors(b->ctx, points, queries, w->k, NULL,
                                        pk_array(indices, PK_INT32, queries.rows, w->k),
                                        pk_array(ours, PK_FLOAT32, queries.rows, w->k)));
    bool agrees = true;
    for (int64_t i = 0; i < slots; i++)
        agrees &= fabsf(ours[i] - theirs[i]) <= 1e-5F * ours[i];
    if (!agrees)
        timer_fail(b->clock, "the baseline finds other neighbors");
}

static void nanoflann_16(bench *b, const void *argument) { nanoflann(b, argument, 16); }
static void nanoflann_32(bench *b, const void *argument) { nanoflann(b, argument, 32); }

BENCHMARKS(nearest_neighbors) {
    for (const workload *w = workloads; w < workloads + LENGTH(workloads); w++) {
        add_operator("nearest_neighbors", w->name, nearest_neighbors, w);
        if (w->type != PK_FLOAT32 || w->cloud == SPOILED)
            continue;
        add_baseline("nearest_neighbors", w->name, "nanoflann_leaf16", nanoflann_16, w);
        add_baseline("nearest_neighbors", w->name, "nanoflann_leaf32", nanoflann_32, w);
    }
}
