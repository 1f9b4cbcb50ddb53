#include <string.h>

#include "bench.h"
#include "workloads.h"

typedef enum row_order { SHUFFLED, ASCENDING, DESCENDING, THIRD_NAN, THIRD_ZERO } row_order;

typedef struct workload {
    const char *name;
    int64_t rows, length, k;
    pk_type type;
    row_order order;
} workload;

static const workload workloads[] = {
    {"1024x4096_k32", 1024, 4096, 32, PK_FLOAT32, SHUFFLED},
    {"1024x4096_k32_float16", 1024, 4096, 32, PK_FLOAT16, SHUFFLED},
    {"1024x4096_k32_float64", 1024, 4096, 32, PK_FLOAT64, SHUFFLED},
    {"1024x4096_k32_ascending", 1024, 4096, 32, PK_FLOAT32, ASCENDING},
    {"1024x4096_k32_descending", 1024, 4096, 32, PK_FLOAT32, DESCENDING},
    {"1024x4096_k32_third_nan", 1024, 4096, 32, PK_FLOAT32, THIRD_NAN},
    {"1024x4096_k32_third_zero", 1024, 4096, 32, PK_FLOAT32, THIRD_ZERO},
    {"256x4096_k1024", 256, 4096, 1024, PK_FLOAT32, SHUFFLED},
    {"1x4000000_k100", 1, 4000000, 100, PK_FLOAT32, SHUFFLED},
    {"1x200000_k4096", 1, 200000, 4096, PK_FLOAT32, SHUFFLED},
    {"65536x16_k3", 65536, 16, 3, PK_FLOAT32, SHUFFLED},
};

/* Squared distances between the points of a scan. */
static pk_view distances(bench *b, const workload *w) {
    const pk_view cloud = workload_cloud(FRONT);
    const float(*points)[4] = cloud.data;
    float *values = bench_memory(b, w->rows * w->length, sizeof *values);
    for (int64_t i = 0; i < w->rows * w->length; i++) {
        int64_t at = i % w->length;
        const float *p = points[at % cloud.rows];
        const float *q = points[cloud.rows - 1 - (i / w->length + at / cloud.rows) % cloud.rows];
        float dx = p[0] - q[0], dy = p[1] - q[1], dz = p[2] - q[2],
              d2 = dx * dx + dy * dy + dz * dz;
        const float by_order[] = {d2, (float)at, (float)-at, at % 3 ? d2 : NAN, at % 3 ? d2 : 0};
        values[i] = by_order[w->order];
    }
    return bench_convert(b, pk_array(values, PK_FLOAT32, w->rows, w->length), w->type);
}

static void top_k(bench *b, const void *argument) {
    const workload *w = argument;
    pk_view values = bench_input(b, distances(b, w));
    pk_view positions = bench_output(b, pk_array(NULL, PK_INT32, w->rows, w->k));
    pk_view smallest = bench_output(b, pk_array(NULL, w->type, w->rows, w->k));
    TIME(b, pk_top_k(b->ctx, values, w->k, positions, smallest));
}

static void selection_sort(bench *b, const void *argument) {
    const workload *w = argument;
    pk_view values = bench_input(b, distances(b, w));
    pk_view positions = bench_output(b, pk_array(NULL, PK_INT32, w->rows, w->length));
    pk_view sorted = bench_output(b, pk_array(NULL, w->type, w->rows, w->length));
    TIME(b, pk_selection_sort(b->ctx, values, w->k, positions, sorted));
}

/* Inserts each value that beats the k-th so far into a sorted list. */
static void plain_insertion(bench *b, const void *argument) {
    const workload w = *(const workload *)argument;
    const float *values = distances(b, &w).data;
    float *best = bench_memory(b, w.k, sizeof *best);
    int32_t *positions = bench_memory(b, w.rows * w.k, sizeof *positions);
    while (timer_running(b->clock)) {
        for (int64_t row = 0; row < w.rows; row++) {
            int32_t *found = positions + row * w.k;
            for (int64_t slot = 0; slot < w.k; slot++)
                best[slot] = INFINITY;
            for (int32_t i = 0; i < w.length; i++) {
                float value = values[row * w.length + i];
                int64_t slot = w.k - 1;
                if (!(value < best[slot]))
                    continue;
                for (; slot > 0 && value < best[slot - 1]; slot--)
                    best[slot] = best[slot - 1], found[slot] = found[slot - 1];
                best[slot] = value, found[slot] = i;
            }
        }
        bench_keep(positions);
    }
}

static void plain_rounds(bench *b, const void *argument) {
    const workload w = *(const workload *)argument;
    const float *values = distances(b, &w).data;
    float *sorted = bench_memory(b, w.rows * w.length, sizeof *sorted);
    int32_t *positions = bench_memory(b, w.rows * w.length, sizeof *positions);
    while (timer_running(b->clock)) {
        for (int64_t first = 0; first < w.rows * w.length; first += w.length) {
            for (int32_t i = 0; i < w.length; i++)
                sorted[first + i] = values[first + i], positions[first + i] = i;
            for (int64_t slot = first; slot < first + w.k; slot++) {
                int64_t least = slot;
                float value = sorted[slot];
                for (int64_t i = slot + 1; i < first + w.length; i++)
                    if (sorted[i] < value)
                        value = sorted[least = i];
                int32_t position = positions[least];
                sorted[least] = sorted[slot], positions[least] = positions[slot];
                sorted[slot] = value, positions[slot] = position;
            }
        }
        bench_keep(positions);
    }
}

static void read_input(bench *b, const void *argument) {
    const workload *w = argument;
    size_t size = (size_t)(w->rows * w->length) * sizeof(float);
    char *bytes = memset(bench_memory(b, 1, size), 1, size);
    while (timer_running(b->clock)) {
        bench_keep(bytes);
        bench_keep(memchr(bytes, 0, size));
    }
}

static void copy_and_fill(bench *b, const void *argument) {
    const workload *w = argument;
    size_t size = (size_t)(w->rows * w->length) * sizeof(float);
    const void *values = distances(b, w).data;
    char *outputs = memset(bench_memory(b, 2, size), 1, 2 * size);
    while (timer_running(b->clock)) {
        memcpy(outputs, values, size);
        memset(outputs + size, 0, size);
        bench_keep(outputs);
    }
}

BENCHMARKS(selection) {
    for (const workload *w = workloads; w < workloads + LENGTH(workloads); w++) {
        add_operator("top_k", w->name, top_k, w);
        if (w->type == PK_FLOAT32 && w->order == SHUFFLED && w->k <= 100)
            add_baseline("top_k", w->name, "plain_loop", plain_insertion, w);
    }
    add_baseline("top_k", workloads->name, "memory_floor", read_input, workloads);
    for (const workload *w = workloads; w < workloads + 2; w++)
        add_operator("selection_sort", w->name, selection_sort, w);
    add_baseline("selection_sort", workloads->name, "plain_loop", plain_rounds, workloads);
    add_baseline("selection_sort", workloads->name, "memory_floor", copy_and_fill, workloads);
}
