/* Sorting on a CPU: counting passes, one for bins and one for each digit of a key. */
#include "entries.h"

/* Counting by several threads takes a set of counters each; this many for each item is the most
 * that pays. */
#define COUNTERS_PER_ITEM 4

/* One stable counting pass over one cloud, cut into parts that each have their own counters. */
typedef struct pass {
    int64_t count, parts, digits;
    int32_t *counts;      /* `digits` for each part but the last */
    int32_t *last_counts; /* these end as the end of each digit's run */

    /* Either bin numbers, which are their own digit and yield an order... */
    const int32_t *numbers;
    int32_t *order;

    /* ...or entries. */
    const uint64_t *entries;
    uint64_t *new_entries;
    const pk_sort_part *packed; /* in the first pass, when parts may end early */
    int shift, next_shift;
    int32_t *next_counts; /* if not NULL, the move also counts the next pass's digits */
    bool is_counted;      /* by the pass before */
} pass;

PK_INLINE int32_t *counts_of(const pass *job, int64_t part) {
    return part == job->parts - 1 ? job->last_counts : job->counts + part * job->digits;
}

PK_INLINE pk_span items_of(const pass *job, int64_t part) {
    int64_t begin = job->count * part / job->parts, end = job->count * (part + 1) / job->parts;
    return (pk_span){begin, job->packed ? begin + job->packed[part].entries : end, 0};
}

PK_PHASE void count_digits(const pass *shared, pk_span span) {
    const pass job = *shared;
    const uint64_t mask = (uint64_t)job.digits - 1;
    for (int64_t part = span.begin; part < span.end; part++) {
        int32_t *counts = counts_of(&job, part);
        const pk_span items = items_of(&job, part);
        memset(counts, 0, (size_t)job.digits * sizeof *counts);
        if (job.entries) {
#pragma GCC unroll 4
            for (int64_t i = items.begin; i < items.end; i++)
                counts[job.entries[i] >> job.shift & mask]++;
        } else {
#pragma GCC unroll 4
            for (int64_t i = items.begin; i < items.end; i++)
                counts[(int64_t)job.numbers[i] + 1]++;
        }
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

typedef enum cargo { ROWS, ENTRIES, COUNTED_ENTRIES } cargo;

/* Taking all the places before any is written keeps a counter's load from waiting on the address
 * of the store before it, which comes from another counter. */
#define MOVED_AT_ONCE 8

/* From here on the entries outgrow the second cache, and a processor cannot follow so many streams
 * by itself. */
#define PREFETCHED_FROM (1 << 17)

PK_INLINE void move_few(const pass *job, int32_t *counts, int64_t first, int count, cargo kind,
                        bool prefetches) {
    const uint64_t mask = (uint64_t)job->digits - 1;
    uint32_t places[MOVED_AT_ONCE];
    PK_UNROLL
    for (int i = 0; i < count; i++)
        places[i] = (uint32_t)counts[kind == ROWS ? (uint64_t)job->numbers[first + i] + 1
                                                  : job->entries[first + i] >> job->shift & mask]++;
    PK_UNROLL
    for (int i = 0; i < count; i++) {
        if (kind == ROWS) {
            job->order[places[i]] = (int32_t)(first + i);
            continue;
        }
        uint64_t entry = job->entries[first + i];
        job->new_entries[places[i]] = entry;
        if (prefetches)
            __builtin_prefetch(job->new_entries + places[i] + 64 / sizeof entry, 1);
        if (kind == COUNTED_ENTRIES)
            job->next_counts[entry >> job->next_shift & mask]++;
    }
}

PK_INLINE void move_part(const pass job, int64_t part, cargo kind) {
    int32_t *counts = counts_of(&job, part);
    const pk_span items = items_of(&job, part);
    int64_t item = items.begin;
    if (kind != ROWS && job.count >= PREFETCHED_FROM)
        for (; item + MOVED_AT_ONCE <= items.end; item += MOVED_AT_ONCE)
            move_few(&job, counts, item, MOVED_AT_ONCE, kind, true);
    for (; item + MOVED_AT_ONCE <= items.end; item += MOVED_AT_ONCE)
        move_few(&job, counts, item, MOVED_AT_ONCE, kind, false);
    PK_NO_UNROLL
    for (; item < items.end; item++)
        move_few(&job, counts, item, 1, kind, false);
}

PK_PHASE void move_items(const pass *job, pk_span span) {
    for (int64_t part = span.begin; part < span.end; part++) {
        if (job->next_counts) {
            memset(job->next_counts, 0, (size_t)job->digits * sizeof *job->next_counts);
            move_part(*job, part, COUNTED_ENTRIES);
        } else if (job->entries) {
            move_part(*job, part, ENTRIES);
        } else {
            move_part(*job, part, ROWS);
        }
    }
}

#define PASS_NS 2.0

static void run_pass(const pk_context *ctx, const pass *job) {
    double part_ns = PASS_NS * (double)job->count / (double)job->parts;
    if (!job->is_counted)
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
    int widest; /* digit */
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

/* The widest digit for a thread with so many entries. Counters beyond the first cache pay only
 * where there are more entries than counters. */
static int widest_digit(int64_t entries) {
    int bits = pk_bit_width((uint64_t)entries);
    return (int)pk_max(pk_min(bits + 1, 11), pk_min(bits - 1, 14));
}

/* No cloud that a thread sorts alone, and no part of one, has wider digits. */
static int widest_in_batch(const pk_context *ctx, const pk_batch *batch) {
    return (int)pk_max(11, widest_digit(batch->total / ctx->threads));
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

/* Sorts the entries by the `varying` bits of their keys. `step` carries the buffers on. */
static void sort_entries(const pk_context *ctx, pk_entry_list *list, uint64_t varying, int width,
                         pass *step) {
    /* The fewest passes that `width` allows, then the narrowest digits that keep to so few. */
    int shifts[64];
    int passes = place_digits(varying, width, shifts);
    while (width > 1 && place_digits(varying, width - 1, shifts) == passes)
        width--;
    place_digits(varying, width, shifts);

    step->digits = 1 << width;
    for (int i = 0; i < passes; i++) {
        /* Threads cannot count ahead, since they cannot tell whose part an entry will land in. */
        bool counts_next = step->parts == 1 && i + 1 < passes;
        step->entries = list->entries;
        step->shift = list->payload_bits + shifts[i];
        step->next_shift = counts_next ? list->payload_bits + shifts[i + 1] : 0;
        step->next_counts = counts_next ? step->counts : NULL;
        run_pass(ctx, step);

        uint64_t *sorted = step->new_entries;
        step->new_entries = list->entries;
        list->entries = sorted;
        step->count = list->count;
        step->packed = NULL;
        step->is_counted = counts_next;
        if (counts_next) {
            step->counts = step->last_counts;
            step->last_counts = step->next_counts;
        }
    }
}

/* So few 4-byte keys take less time to compare in all pairs than counters take to set up. */
enum { FEW_KEYS = 8 * PK_LANES };

static void sort_few(const pk_entry_list *list) {
    const int32_t rows = (int32_t)list->rows;
    int32_t keys[FEW_KEYS] = {0}, places[FEW_KEYS] = {0}; /* the keys compare as signed */
    PK_NO_UNROLL
    for (int32_t row = 0; row < rows; row += PK_LANES) {
        vi read = vi_load_first((const int32_t *)list->keys + row, rows - row);
        vi_store(keys + row, pk_unsigned_keys(list, read) ^ INT32_MIN);
    }
    PK_NO_UNROLL
    for (int32_t row = 0; row < rows; row += PK_LANES) {
        const vi own = vi_load(keys + row), own_rows = vi_iota() + row;
        vi place = vi_splat(0);
        for (int32_t other = 0; other < rows; other++) {
            const vi key = vi_splat(keys[other]);
            vm is_earlier = vi_lt(key, own) | (vi_eq(key, own) & vi_lt(vi_splat(other), own_rows));
            place += vm_ones(is_earlier);
        }
        vi_store(places + row, place);
    }
    for (int32_t row = 0; row < rows; row++) {
        ((int32_t *)list->sorted_keys)[places[row]] = keys[row] ^ INT32_MIN;
        list->order[places[row]] = row;
    }
}

static void sort_keys(const pk_context *ctx, const sorting *job, int64_t cloud, int worker) {
    const pk_sorter *sorter = job->sorter;
    int64_t first = pk_first_item(job->batch, cloud), rows = pk_cloud_rows(job->batch, cloud);
    if (rows == 0)
        return;
    pk_entry_list list = {.keys = (const char *)job->keys + first * sorter->key_size,
                          .key_size = sorter->key_size,
                          .is_signed = job->is_signed,
                          .rows = rows,
                          .part_count = pk_parts(ctx, rows, PASS_NS / 2),
                          .parts = sorter->parts + worker,
                          .entries = (uint64_t *)sorter->spare[0] + first,
                          .sorted_keys = (char *)sorter->keys + first * sorter->key_size,
                          .order = sorter->order + first};
    if (rows <= FEW_KEYS && list.key_size == 4) {
        sort_few(&list);
        return;
    }
    pk_pack_entries(ctx, &list);

    int32_t *counts = sorter->counts + ((int64_t)worker * 2 << job->widest);
    pass step = {.count = rows,
                 .parts = list.part_count,
                 .counts = counts + ((int64_t)1 << job->widest),
                 .last_counts = counts,
                 .new_entries = (uint64_t *)sorter->spare[1] + first,
                 .packed = list.parts};
    const int width = (int)pk_min(widest_digit(list.count / list.part_count), job->widest);

    /* Keys that do not fit an entry are sorted by their low bits, and then by the rest. */
    int split = 0;
    if (!pk_entries_hold_keys(&list)) {
        split = (int)pk_max(2 * width, pk_bit_width(list.varying) - 32);
        sort_entries(ctx, &list, list.varying & (((uint64_t)1 << split) - 1), width, &step);
        pk_load_high_bits(ctx, &list, split);
    }
    sort_entries(ctx, &list, list.varying >> split, width, &step);
    pk_unpack_entries(ctx, &list);
}

pk_sorter pk_reserve_sorter(pk_context *ctx, pk_batch batch, int key_size) {
    pk_sorter sorter = {.batch = batch, .key_size = key_size};
    sorter.keys = pk_reserve(ctx, batch.total, (size_t)key_size);
    sorter.order = pk_reserve(ctx, batch.total, sizeof(int32_t));
    sorter.spare[0] = pk_reserve(ctx, batch.total, sizeof(uint64_t));
    sorter.spare[1] = pk_reserve(ctx, batch.total, sizeof(uint64_t));
    sorter.counts =
        pk_reserve(ctx, (int64_t)ctx->threads * 2 << widest_in_batch(ctx, &batch), sizeof(int32_t));
    sorter.parts = pk_reserve(ctx, ctx->threads, sizeof *sorter.parts);
    return sorter;
}

static void sort_batch(const pk_context *ctx, const pk_sorter *sorter, const void *keys,
                       bool is_signed) {
    sort_clouds(ctx,
                (sorting){sort_keys, &sorter->batch, .sorter = sorter, .keys = keys,
                          .is_signed = is_signed, .widest = widest_in_batch(ctx, &sorter->batch)});
}

void pk_sort(pk_context *ctx, const pk_sorter *sorter, const void *keys) {
    sort_batch(ctx, sorter, keys, false);
}

void pk_sort_signed(pk_context *ctx, const pk_sorter *sorter, const void *keys) {
    sort_batch(ctx, sorter, keys, true);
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
                 .numbers = (const int32_t *)job->keys + first,
                 .order = bins->order + first};
    step.parts = pk_min(pk_parts(ctx, step.count, PASS_NS),
                        1 + COUNTERS_PER_ITEM * step.count / step.digits);
    run_pass(ctx, &step);
}

void pk_fill_bins(pk_context *ctx, const pk_bins *bins, const int32_t *numbers) {
    sort_clouds(ctx, (sorting){sort_into_bins, &bins->items, .bins = bins, .keys = numbers});
}
