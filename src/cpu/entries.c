#include "entries.h"

#define ROW_NS 1.0

/* Streaks pay if they leave at most this share of the entries. */
#define STREAK_SHARE 0.75
#define SAMPLED_VECTORS 32

typedef struct words {
    vi low, high;
} words;

PK_INLINE uint64_t wide_key(const pk_entry_list *list, int64_t row) {
    int64_t key = ((const int64_t *)list->keys)[row];
    /* pk_key_plus_one() without a branch on is_signed, which would keep loops from vectorizing. */
    return (uint64_t)pk_max(key, list->is_signed ? -1 : INT64_MIN) + list->is_signed;
}

/* Lanes from `count` on repeat the last key. */
PK_INLINE words read_keys(const pk_entry_list *list, int64_t row, int64_t count, int key_size) {
    if (key_size == 4) {
        vi keys = vi_load_first(list->keys + 4 * row, count);
        if (count < PK_LANES)
            keys = vi_permute(keys, vi_min(vi_iota(), vi_splat((int32_t)count - 1)));
        return (words){pk_unsigned_keys(list, keys), vi_splat(0)};
    }
    uint32_t low[PK_LANES] = {0}, high[PK_LANES] = {0};
#pragma omp simd
    for (int64_t i = 0; i < PK_LANES; i++) {
        uint64_t key = wide_key(list, row + (count < PK_LANES ? pk_min(i, count - 1) : i));
        low[i] = (uint32_t)key;
        high[i] = (uint32_t)(key >> 32);
    }
    return (words){vi_load(low), vi_load(high)};
}

/* The lanes that begin a streak; the first always does. */
PK_INLINE unsigned find_streaks(words keys) {
    vi before = vi_max(vi_iota() - 1, vi_splat(0));
    vm same = vi_eq(keys.low, vi_permute(keys.low, before)) &
              vi_eq(keys.high, vi_permute(keys.high, before));
    return vm_bits(vm_not(same)) | 1;
}

static bool streaks_pay(const pk_entry_list *list) {
    const int64_t step = list->rows / SAMPLED_VECTORS;
    if (step < PK_LANES || list->rows > INT32_MAX / PK_LANES)
        return false;
    int streaks = 0;
    for (int64_t i = 0; i < SAMPLED_VECTORS; i++)
        streaks +=
            pk_count_lanes(find_streaks(read_keys(list, i * step, PK_LANES, list->key_size)));
    return streaks <= STREAK_SHARE * SAMPLED_VECTORS * PK_LANES;
}

typedef struct packer {
    uint64_t *next;
    words ones, zeros;
} packer;

/* Writes `count` entries, of which only those that it passes over matter. */
PK_INLINE void pack_vector(const pk_entry_list *list, packer *to, int64_t row, int64_t count,
                           int key_size) {
    words keys = read_keys(list, row, count, key_size);
    to->ones = (words){to->ones.low | keys.low, to->ones.high | keys.high};
    to->zeros = (words){to->zeros.low | ~keys.low, to->zeros.high | ~keys.high};
    vu payload = (vu)vi_iota() + (uint32_t)row;
    int64_t made = count;
    if (list->has_streaks) {
        unsigned streaks = find_streaks(keys);
        vi first = vi_compress(vi_iota(), streaks);
        vi last = vi_compress(vi_iota(), streaks >> 1 | 1U << (count - 1));
        payload = ((vu)first + (uint32_t)row) * PK_LANES + (vu)(last - first);
        keys = (words){vi_compress(keys.low, streaks),
                       key_size == 4 ? keys.high : vi_compress(keys.high, streaks)};
        made = pk_count_lanes(streaks);
    }
    if (key_size == 8 && list->payload_bits < 32) {
        payload |= (vu)keys.low << list->payload_bits;
        keys.low =
            (vi)((vu)keys.high << list->payload_bits | (vu)keys.low >> (32 - list->payload_bits));
    }
    uint32_t high[PK_LANES] = {0}, low[PK_LANES] = {0};
    vi_store(high, keys.low);
    vi_store(low, (vi)payload);
#pragma omp simd
    for (int64_t i = 0; i < pk_min(count, PK_LANES); i++)
        to->next[i] = (uint64_t)high[i] << 32 | low[i];
    to->next += made;
}

PK_INLINE uint64_t any_lane(words bits) {
    PK_UNROLL
    for (int step = PK_LANES / 2; step > 0; step /= 2)
        bits = (words){bits.low | vi_swap_lanes(bits.low, step),
                       bits.high | vi_swap_lanes(bits.high, step)};
    return (uint64_t)(uint32_t)vi_first(bits.high) << 32 | (uint32_t)vi_first(bits.low);
}

PK_INLINE void pack_part(const pk_entry_list list, int64_t part, int key_size) {
    const int64_t begin = list.rows * part / list.part_count;
    const int64_t end = list.rows * (part + 1) / list.part_count;
    packer to = {.next = list.entries + begin};
    int64_t row = begin;
    for (; row + PK_LANES <= end; row += PK_LANES)
        pack_vector(&list, &to, row, PK_LANES, key_size);
    if (row < end)
        pack_vector(&list, &to, row, end - row, key_size);
    list.parts[part] = (pk_sort_part){.entries = to.next - (list.entries + begin),
                                      .ones = any_lane(to.ones),
                                      .zeros = any_lane(to.zeros)};
}

PK_PHASE void pack_parts(const pk_entry_list *list, pk_span span) {
    for (int64_t part = span.begin; part < span.end; part++) {
        if (list->key_size == 4)
            pack_part(*list, part, 4);
        else
            pack_part(*list, part, 8);
    }
}

static double part_ns(const pk_entry_list *list) {
    return ROW_NS * (double)list->rows / (double)list->part_count;
}

void pk_pack_entries(const pk_context *ctx, pk_entry_list *list) {
    list->has_streaks = PK_LANES > 1 && streaks_pay(list);
    list->payload_bits =
        list->key_size == 4
            ? 32
            : pk_bit_width((uint64_t)list->rows * (list->has_streaks ? PK_LANES : 1));
    PK_LAUNCH(ctx, pack_parts, list, list->part_count, part_ns(list));
    uint64_t ones = 0, zeros = 0;
    list->count = 0;
    for (const pk_sort_part *part = list->parts; part < list->parts + list->part_count; part++) {
        list->count += part->entries;
        ones |= part->ones;
        zeros |= part->zeros;
    }
    list->varying = ones & zeros;
    list->common = ones & ~zeros;
}

PK_INLINE uint64_t payload_of(const pk_entry_list *list, uint64_t entry) {
    return entry & (((uint64_t)1 << list->payload_bits) - 1);
}

PK_INLINE int32_t row_of(const pk_entry_list *list, uint64_t entry) {
    const uint64_t payload = payload_of(list, entry);
    return (int32_t)(list->has_streaks ? payload / PK_LANES : payload);
}

PK_INLINE uint64_t wide_key_of(const pk_entry_list *list, uint64_t entry) {
    return pk_entries_hold_keys(list) ? entry >> list->payload_bits | list->common
                                      : wide_key(list, row_of(list, entry));
}

typedef struct reload {
    pk_entry_list list;
    int shift;
} reload;

PK_PHASE void load_high_bits(const reload *shared, pk_span span) {
    const reload job = *shared;
    uint64_t *entries = job.list.entries;
    for (int64_t i = span.begin; i < span.end; i++)
        entries[i] = wide_key(&job.list, row_of(&job.list, entries[i])) >>
                         job.shift << job.list.payload_bits |
                     payload_of(&job.list, entries[i]);
}

void pk_load_high_bits(const pk_context *ctx, const pk_entry_list *list, int shift) {
    reload job = {*list, shift};
    PK_LAUNCH(ctx, load_high_bits, &job, list->count, ROW_NS);
}

PK_PHASE void unpack_rows(const pk_entry_list *shared, pk_span span) {
    const pk_entry_list list = *shared;
    if (list.key_size == 4) {
        for (int64_t i = span.begin; i < span.end; i++) {
            ((uint32_t *)list.sorted_keys)[i] = (uint32_t)(list.entries[i] >> 32);
            list.order[i] = (int32_t)(uint32_t)list.entries[i];
        }
        return;
    }
    for (int64_t i = span.begin; i < span.end; i++) {
        list.order[i] = (int32_t)payload_of(&list, list.entries[i]);
        ((uint64_t *)list.sorted_keys)[i] = wide_key_of(&list, list.entries[i]);
    }
}

PK_INLINE pk_span entries_of(const pk_entry_list *list, int64_t part) {
    return (pk_span){list->count * part / list->part_count,
                     list->count * (part + 1) / list->part_count, 0};
}

/* Leaves each part's number of rows in its end_row. */
PK_PHASE void measure_streaks(const pk_entry_list *list, pk_span span) {
    for (int64_t part = span.begin; part < span.end; part++) {
        const pk_span own = entries_of(list, part);
        uint64_t rows = 0;
        for (int64_t i = own.begin; i < own.end; i++)
            rows += list->entries[i] % PK_LANES + 1;
        list->parts[part].end_row = (int64_t)rows;
    }
}

/* Writes `room` rows, at most PK_LANES; the next streak overwrites those past this one's length. */
PK_INLINE void unpack_streak(const pk_entry_list *list, uint64_t entry, int64_t at, int64_t room) {
    const int32_t row = (int32_t)(payload_of(list, entry) / PK_LANES);
    vi_store_first(list->order + at, vi_iota() + row, room);
    if (list->key_size == 4) {
        vi_store_first((int32_t *)list->sorted_keys + at, vi_splat((int32_t)(entry >> 32)), room);
        return;
    }
    const uint64_t key = wide_key_of(list, entry);
    for (int64_t i = 0; i < room; i++)
        ((uint64_t *)list->sorted_keys)[at + i] = key;
}

PK_PHASE void unpack_streaks(const pk_entry_list *shared, pk_span span) {
    const pk_entry_list list = *shared;
    for (int64_t part = span.begin; part < span.end; part++) {
        const uint64_t *entry = list.entries + entries_of(&list, part).begin;
        int64_t at = list.parts[part].first_row, end = list.parts[part].end_row;
        for (; at + PK_LANES <= end; at += (int64_t)(*entry++ % PK_LANES) + 1)
            unpack_streak(&list, *entry, at, PK_LANES);
        PK_NO_UNROLL
        for (; at < end; at += (int64_t)(*entry++ % PK_LANES) + 1)
            unpack_streak(&list, *entry, at, end - at);
    }
}

void pk_unpack_entries(const pk_context *ctx, const pk_entry_list *list) {
    if (!list->has_streaks) {
        PK_LAUNCH(ctx, unpack_rows, list, list->count, ROW_NS);
        return;
    }
    if (list->part_count > 1)
        PK_LAUNCH(ctx, measure_streaks, list, list->part_count, part_ns(list));
    else
        list->parts->end_row = list->rows;
    for (int64_t part = 0, row = 0; part < list->part_count; part++) {
        list->parts[part].first_row = row;
        row = list->parts[part].end_row += row;
    }
    PK_LAUNCH(ctx, unpack_streaks, list, list->part_count, part_ns(list));
}
