/* Sorting on a CPU: counting passes, one for bins and one for each digit of a key. */
#include "blocks/sort.h"

/* Counting by several threads takes a set of counters each; this many for each item is the most
 * that pays. */
#define COUNTERS_PER_ITEM 4

/* One stable counting pass over one cloud, cut into parts that each have their own counters. */
typedef struct pass {
    int64_t count, parts, digits;
    int32_t *counts;      /* `digits` for each part but the last */
    int32_t *last_counts; /* these end as the end of each digit's run */

    const void *keys;
    int key_size; /* 0 for bin numbers, which are their own digit and are not moved */
    int shift;
    const int32_t *order; /* NULL in the first pass */
    void *new_keys;
    int32_t *new_order;
} pass;

PK_INLINE int32_t *counts_of(const pass *job, int64_t part) {
    return part == job->parts - 1 ? job->last_counts : job->counts + part * job->digits;
}

PK_INLINE uint64_t key_at(const void *keys, int64_t at, int key_size) {
    if (key_size == 0)
        return (uint32_t)((const int32_t *)keys)[at] + 1;
    return key_size == 4 ? ((const uint32_t *)keys)[at] : ((const uint64_t *)keys)[at];
}

PK_INLINE uint64_t digit_of(const pass *job, uint64_t key, int key_size) {
    return key_size ? key >> job->shift & (uint64_t)(job->digits - 1) : key;
}

PK_INLINE void count_part(const pass job, int64_t part, int key_size) {
    int32_t *counts = counts_of(&job, part);
    int64_t begin = job.count * part / job.parts, end = job.count * (part + 1) / job.parts;
    memset(counts, 0, (size_t)job.digits * sizeof *counts);
#pragma GCC unroll 4
    for (int64_t i = begin; i < end; i++)
        counts[digit_of(&job, key_at(job.keys, i, key_size), key_size)]++;
}

PK_PHASE void count_digits(const pass *job, pk_span span) {
    for (int64_t part = span.begin; part < span.end; part++) {
        if (job->key_size == 0)
            count_part(*job, part, 0);
        else if (job->key_size == 4)
            count_part(*job, part, 4);
        else
            count_part(*job, part, 8);
    }
}

/* Each counter becomes the place of the first item that it counted. */
static void counts_to_places(const pass job) {
    vi before = vi_splat(0);
    for (int64_t digit = 0; digit < job.digits; digit += PK_LANES) {
        int64_t left = job.digits - digit;
        vi total = vi_load_first(job.last_counts + digit, left);
        for (int64_t part = 0; part < job.parts - 1; part++)
            total += vi_load_first(job.counts + part * job.digits + digit, left);
        vi sums = vi_running_sum(total), place = before + sums - total;
        for (int64_t part = 0; part < job.parts - 1; part++) {
            int32_t *counts = job.counts + part * job.digits + digit;
            vi counted = vi_load_first(counts, left);
            vi_store_first(counts, place, left);
            place += counted;
        }
        vi_store_first(job.last_counts + digit, place, left);
        before += vi_permute(sums, vi_splat(PK_LANES - 1));
    }
}

PK_INLINE void move_part(const pass job, int64_t part, int key_size) {
    int32_t *places = counts_of(&job, part);
    int64_t begin = job.count * part / job.parts, end = job.count * (part + 1) / job.parts;
#pragma GCC unroll 2
    for (int64_t i = begin; i < end; i++) {
        uint64_t key = key_at(job.keys, i, key_size);
        int32_t place = places[digit_of(&job, key, key_size)]++;
        job.new_order[place] = key_size && job.order ? job.order[i] : (int32_t)i;
        if (key_size == 4)
            ((uint32_t *)job.new_keys)[place] = (uint32_t)key;
        if (key_size == 8)
            ((uint64_t *)job.new_keys)[place] = key;
    }
}

PK_PHASE void move_items(const pass *job, pk_span span) {
    for (int64_t part = span.begin; part < span.end; part++) {
        if (job->key_size == 0)
            move_part(*job, part, 0);
        else if (job->key_size == 4)
            move_part(*job, part, 4);
        else
            move_part(*job, part, 8);
    }
}

#define PASS_NS 2.0

static void run_pass(const pk_context *ctx, const pass *job) {
    double part_ns = PASS_NS * (double)job->count / (double)job->parts;
    PK_LAUNCH(ctx, count_digits, job, job->parts, part_ns);
    counts_to_places(*job);
    PK_LAUNCH(ctx, move_items, job, job->parts, part_ns);
}

/* Clouds that hold a large share of the batch are sorted one by one, by all threads together. The
 * others are shared out, each to one thread, which gets a NULL context. */
typedef struct sorting {
    void (*sort_cloud)(const pk_context *ctx, const struct sorting *job, int64_t cloud, int worker);
    const pk_batch *batch;
    const pk_sorter *sorter;
    const pk_bins *bins;
    const void *keys;
    bool is_signed;
    int64_t large_rows;
} sorting;

PK_PHASE void sort_small_clouds(const sorting *job, pk_span span) {
    for (int64_t cloud = span.begin; cloud < span.end; cloud++)
        if (pk_cloud_rows(job->batch, cloud) < job->large_rows)
            job->sort_cloud(NULL, job, cloud, span.worker);
}

static void sort_clouds(const pk_context *ctx, sorting job) {
    const pk_batch *batch = job.batch;
    job.large_rows = batch->total / pk_max(2, pk_threads(ctx)) + 1;
    int64_t small_rows = batch->total, small_clouds = batch->clouds;
    for (int64_t cloud = 0; cloud < batch->clouds; cloud++) {
        if (pk_cloud_rows(batch, cloud) >= job.large_rows) {
            job.sort_cloud(ctx, &job, cloud, 0);
            small_rows -= pk_cloud_rows(batch, cloud);
            small_clouds--;
        }
    }
    if (small_clouds > 0)
        PK_LAUNCH(ctx, sort_small_clouds, &job, batch->clouds,
                  2 * PASS_NS * (double)small_rows / (double)batch->clouds);
}

PK_INLINE uint64_t varying_bits(const void *keys, int64_t count, int key_size) {
    uint64_t first = key_at(keys, 0, key_size), varying = 0;
    for (int64_t i = 0; i < count; i++)
        varying |= key_at(keys, i, key_size) ^ first;
    return varying;
}

/* Covers the varying bits with digits of `width` bits, and returns how many that took. */
static int place_digits(uint64_t varying, int width, int shifts[64]) {
    int digits = 0;
    do {
        int shift = varying ? __builtin_ctzll(varying) : 0;
        shifts[digits++] = shift;
        varying &= ~((((uint64_t)1 << width) - 1) << shift);
    } while (varying);
    return digits;
}

static void sort_keys(const pk_context *ctx, const sorting *job, int64_t cloud, int worker) {
    const pk_sorter *sorter = job->sorter;
    int64_t first = pk_first_item(job->batch, cloud), count = pk_cloud_rows(job->batch, cloud);
    if (count == 0)
        return;
    int size = sorter->key_size;
    const char *keys = (const char *)job->keys + first * size;
    if (job->is_signed) {
        char *raised = (char *)sorter->keys + first * size;
        for (int64_t i = 0; i < count && size == 4; i++)
            ((uint32_t *)raised)[i] = (uint32_t)pk_key_plus_one(((const int32_t *)keys)[i]);
        for (int64_t i = 0; i < count && size == 8; i++)
            ((uint64_t *)raised)[i] = pk_key_plus_one(((const int64_t *)keys)[i]);
        keys = raised;
    }
    uint64_t varying = size == 4 ? varying_bits(keys, count, 4) : varying_bits(keys, count, 8);

    /* The fewest passes that counters in proportion to the cloud allow, then the narrowest digits
     * that keep to so few. */
    int shifts[64];
    int width = (int)pk_min(pk_bit_width((uint64_t)count) + 1, PK_MAX_DIGIT_BITS);
    int passes = place_digits(varying, width, shifts);
    while (width > 1 && place_digits(varying, width - 1, shifts) == passes)
        width--;
    place_digits(varying, width, shifts);

    if (job->is_signed && passes % 2)
        keys = memcpy((char *)sorter->spare_keys + first * size, keys, (size_t)(count * size));

    pass step = {.count = count, .digits = 1 << width, .keys = keys, .key_size = size};
    step.parts = pk_parts(ctx, count, PASS_NS);
    step.last_counts = sorter->counts + (int64_t)worker * PK_MAX_DIGITS;
    step.counts = step.last_counts + PK_MAX_DIGITS;
    for (int i = 0; i < passes; i++) {
        bool to_result = (passes - i) % 2;
        step.shift = shifts[i];
        step.new_keys = (char *)(to_result ? sorter->keys : sorter->spare_keys) + first * size;
        step.new_order = (to_result ? sorter->order : sorter->spare_order) + first;
        run_pass(ctx, &step);
        step.keys = step.new_keys;
        step.order = step.new_order;
    }
}

void pk_sort(pk_context *ctx, const pk_sorter *sorter, const void *keys) {
    sort_clouds(ctx, (sorting){sort_keys, &sorter->batch, .sorter = sorter, .keys = keys});
}

void pk_sort_signed(pk_context *ctx, const pk_sorter *sorter, const void *keys) {
    sort_clouds(ctx, (sorting){sort_keys, &sorter->batch, .sorter = sorter, .keys = keys,
                               .is_signed = true});
}

pk_bins pk_reserve_bins(pk_context *ctx, pk_batch items, pk_batch bins) {
    pk_bins result = {.items = items, .bins = bins};
    int64_t counters = pk_min(COUNTERS_PER_ITEM * pk_most_rows(&items),
                              (ctx->threads - 1) * (pk_most_rows(&bins) + 1));
    result.order = pk_reserve(ctx, items.total, sizeof(int32_t));
    result.starts = pk_reserve(ctx, bins.total + bins.clouds, sizeof(int32_t));
    result.counts = pk_reserve(ctx, counters, sizeof(int32_t));
    return result;
}

/* Digit 0 is "no bin", so the end of each digit's run is the start of the bin of that number. */
static void sort_into_bins(const pk_context *ctx, const sorting *job, int64_t cloud, int worker) {
    (void)worker;
    const pk_bins *bins = job->bins;
    int64_t first = pk_first_item(job->batch, cloud);
    pass step = {.count = pk_cloud_rows(job->batch, cloud),
                 .digits = pk_cloud_rows(&bins->bins, cloud) + 1,
                 .counts = bins->counts,
                 .last_counts = pk_bin_starts(bins, cloud),
                 .keys = (const int32_t *)job->keys + first,
                 .new_order = bins->order + first};
    step.parts = pk_min(pk_parts(ctx, step.count, PASS_NS),
                        1 + COUNTERS_PER_ITEM * step.count / step.digits);
    run_pass(ctx, &step);
}

void pk_fill_bins(pk_context *ctx, const pk_bins *bins, const int32_t *numbers) {
    sort_clouds(ctx, (sorting){sort_into_bins, &bins->items, .bins = bins, .keys = numbers});
}
