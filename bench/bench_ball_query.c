#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"
#include "kd_tree.h"
#include "workloads.h"

typedef struct workload {
    const char *name;
    cloud_name cloud;
    int queries;
    float radius;
    int k;
    pk_type type;
} workload;

static const workload workloads[] = {
    {"front_4096_r0.5_k32", FRONT, 4096, 0.5F, 32, PK_FLOAT32},
    {"room_2048_r0.2_k64", ROOM, 2048, 0.2F, 64, PK_FLOAT32},
    {"scan_4096_r0.8_k32", SCAN, 4096, 0.8F, 32, PK_FLOAT32},
    {"front_256_r4.8_k32", FRONT, 256, 4.8F, 32, PK_FLOAT32},
    {"small_512_r2_k32", SMALL, 512, 2, 32, PK_FLOAT32},
    {"sweeps_4096_r0.4_k16", SWEEPS, 4096, 0.4F, 16, PK_FLOAT32},
    {"spoiled_4096_r0.5_k32", SPOILED, 4096, 0.5F, 32, PK_FLOAT32},
    {"front_4096_r0.5_k32_float16", FRONT, 4096, 0.5F, 32, PK_FLOAT16},
};

static void ball_query(bench *b, const void *argument) {
    const workload *w = argument;
    pk_view points = bench_input(b, bench_convert(b, workload_cloud(w->cloud), w->type));
    pk_view queries =
        bench_input(b, bench_convert(b, workload_samples(w->cloud, w->queries), w->type));
    pk_view indices = bench_output(b, pk_array(NULL, PK_INT32, w->queries, w->k));
    TIME(b, pk_ball_query(b->ctx, points, queries, w->radius, w->k, NULL, indices, pk_none()));
}

/* A baseline that fuses multiplies and adds may differ on the very edge of a few balls. */
static void require_agreement(bench *b, const workload *w, const int32_t *theirs) {
    int32_t *ours = bench_memory(b, (int64_t)w->queries * w->k, sizeof *ours);
    bench_check(b, pk_ball_query(b->ctx, workload_cloud(w->cloud),
                                 workload_samples(w->cloud, w->queries), w->radius, w->k, NULL,
                                 pk_array(ours, PK_INT32, w->queries, w->k), pk_none()));
    int different = 0;
    for (int64_t at = 0; at < (int64_t)w->queries * w->k; at += w->k)
        different += memcmp(ours + at, theirs + at, (size_t)w->k * sizeof *ours) != 0;
    if (different > w->queries / 200)
        timer_fail(b->clock, "the baseline finds other neighbors");
}

static void nanoflann(bench *b, const workload *w, int leaf_size) {
    pk_view points = workload_cloud(w->cloud), queries = workload_samples(w->cloud, w->queries);
    int32_t *indices = bench_memory(b, (int64_t)w->queries * w->k, sizeof *indices);
    while (timer_running(b->clock))
        kd_tree_ball_query(points, queries, w->radius, w->k, leaf_size, indices);
    require_agreement(b, w, indices);
}

static void nanoflann_32(bench *b, const void *argument) { nanoflann(b, argument, 32); }
static void nanoflann_128(bench *b, const void *argument) { nanoflann(b, argument, 128); }
static void nanoflann_512(bench *b, const void *argument) { nanoflann(b, argument, 512); }

static void plain_loop(bench *b, const void *argument) {
    const workload w = *(const workload *)argument;
    const pk_view points = workload_cloud(w.cloud), queries = workload_samples(w.cloud, w.queries);
    int32_t *indices = bench_memory(b, (int64_t)w.queries * w.k, sizeof *indices);
    while (timer_running(b->clock)) {
        for (int64_t q = 0; q < w.queries; q++) {
            const float *center = (const float *)queries.data + 4 * q, *point = points.data;
            int32_t *found = indices + q * w.k;
            int count = 0;
            for (int32_t i = 0; i < points.rows && count < w.k; i++, point += 4) {
                float dx = point[0] - center[0], dy = point[1] - center[1],
                      dz = point[2] - center[2];
                if (dx * dx + dy * dy + dz * dz < w.radius * w.radius)
                    found[count++] = i;
            }
            for (int slot = count; slot < w.k; slot++)
                found[slot] = count ? found[0] : -1;
        }
    }
    require_agreement(b, &w, indices);
}

BENCHMARKS(ball_query) {
    for (const workload *w = workloads; w < workloads + LENGTH(workloads); w++) {
        add_operator("ball_query", w->name, ball_query, w);
        if (w->type != PK_FLOAT32 || w->cloud == SPOILED)
            continue;
        add_baseline("ball_query", w->name, "nanoflann_leaf32", nanoflann_32, w);
        add_baseline("ball_query", w->name, "nanoflann_leaf128", nanoflann_128, w);
        add_baseline("ball_query", w->name, "nanoflann_leaf512", nanoflann_512, w);
        if (w->queries <= 512)
            add_baseline("ball_query", w->name, "plain_loop", plain_loop, w);
    }
}
