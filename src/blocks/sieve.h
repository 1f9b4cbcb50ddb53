/* The k smallest values of one run, for blocks/smallest.c. */
#ifndef PK_BLOCKS_SIEVE_H
#define PK_BLOCKS_SIEVE_H

#include "blocks/network.h"
#include "blocks/sine.h"
#include "blocks/smallest.h"

/* The keys are those of the values rounded to float32. */
typedef struct sieve {
    const char *values;
    pk_type type;
    int64_t stride, length, k;

    int32_t *keys, *tags; /* the values that may be among the k smallest, and their places */
    int64_t count;
    int32_t limit; /* no key above this can be */
} sieve;

PK_INLINE vf load_values(const sieve *s, int64_t at, int64_t count) {
    return vf_load_elements(s->values + at * s->stride, s->type, s->stride, count);
}

/* Floats become sorted keys. The networks are too large to repeat for each type. */
PK_OUT_OF_LINE void sort_minima(int32_t *minima, int64_t groups) {
    for (int64_t group = 0; group < groups; group += PK_LANES)
        vi_store(minima + group, vf_sort_key(vf_load(minima + group)));
    pk_sort_vectors(minima, NULL, groups / PK_LANES);
}

/* Deals the values into about 2k groups. The k-th smallest of the groups' minima has k values at or
 * below it, and seldom more than 1.5k, whether the row is shuffled, ascending or descending. */
PK_INLINE int32_t estimate_limit(const sieve *s) {
    int64_t groups = pk_max(2 * s->k, pk_min(s->length / 64, 4 * (int64_t)PK_LANES));
    groups = (groups + PK_LANES - 1) & -PK_LANES;
    if (s->length < 2 * groups + PK_LANES)
        return INT32_MAX;
    int32_t *minima = s->keys;
    for (int64_t group = 0; group < groups; group += PK_LANES)
        vf_store(minima + group, vf_splat(INFINITY));
    int64_t at = 0;
    for (; at + 4 * groups <= s->length; at += 4 * groups) {
        for (int64_t group = 0; group < groups; group += PK_LANES) {
            vf least = vf_load(minima + group);
            PK_UNROLL
            for (int i = 0; i < 4; i++)
                least = vf_min(load_values(s, at + i * groups + group, PK_LANES), least);
            vf_store(minima + group, least);
        }
    }
    for (int64_t group = 0; at + PK_LANES <= s->length; at += PK_LANES) {
        vf_store(minima + group, vf_min(load_values(s, at, PK_LANES), vf_load(minima + group)));
        group = group + PK_LANES < groups ? group + PK_LANES : 0;
    }
    sort_minima(minima, groups);
    /* Infinity may stand for a group of nothing but NaN. */
    return minima[s->k - 1] < (int32_t)pk_float_bits(INFINITY) ? minima[s->k - 1] : INT32_MAX;
}

PK_INLINE bool double_precedes(const char *values, int64_t stride, int32_t a, int32_t b) {
    int64_t key_a = pk_exact_key(values + a * stride, PK_FLOAT64);
    int64_t key_b = pk_exact_key(values + b * stride, PK_FLOAT64);
    return key_a < key_b || (key_a == key_b && a < b);
}

/* Sorts the tags of float64 values that round to one float32. They are mostly equal, and so in
 * order already; otherwise by heapsort. */
static inline void sort_close_doubles(const char *values, int64_t stride, int32_t *tags,
                                      int64_t count) {
    int64_t ordered = 1;
    while (ordered < count && double_precedes(values, stride, tags[ordered - 1], tags[ordered]))
        ordered++;
    for (int64_t root = count / 2, end = ordered < count ? count : 0; end > 1;) {
        int32_t sinking = root > 0 ? tags[--root] : tags[--end];
        if (end < count)
            tags[end] = tags[0];
        int64_t hole = root;
        for (int64_t child = 2 * hole + 1; child < end; hole = child, child = 2 * hole + 1) {
            child +=
                child + 1 < end && double_precedes(values, stride, tags[child], tags[child + 1]);
            if (double_precedes(values, stride, tags[child], sinking))
                break;
            tags[hole] = tags[child];
        }
        tags[hole] = sinking;
    }
}

PK_OUT_OF_LINE __attribute__((nonnull)) void sort_entries(int32_t *keys, int32_t *tags,
                                                          int64_t count) {
    pk_sort_list(keys, tags, count);
}

/* Keeps the k first of at least k entries, in order. */
PK_INLINE void keep_smallest(sieve *s) {
    sort_entries(s->keys, s->tags, s->count);
    for (int64_t begin = 0, end = 1; s->type == PK_FLOAT64 && begin < s->k; begin = end++) {
        while (end < s->count && s->keys[end] == s->keys[begin])
            end++;
        if (end - begin > 1)
            sort_close_doubles(s->values, s->stride, s->tags + begin, end - begin);
    }
    s->count = s->k;
    /* A later value loses a tie, unless only its rounding made one. */
    s->limit = s->keys[s->k - 1] - (s->type != PK_FLOAT64);
}

PK_INLINE void admit(sieve *s, int64_t at, int64_t count) {
    vi key = vf_sort_key(load_values(s, at, count));
    unsigned bits = ~vm_bits(vi_lt(vi_splat(s->limit), key)) & pk_first_bits(count);
    vi_append(s->tags, s->count, vi_iota() + (int32_t)at, bits);
    s->count = vi_append(s->keys, s->count, key, bits);
}

/* The value whose key is `limit`; below that of -infinity it is NaN, which nothing is under. */
PK_INLINE vf value_of_limit(int32_t limit) {
    int64_t magnitude = limit < 0 ? -limit : pk_min(limit, pk_float_bits(INFINITY));
    return vf_splat(pk_float_from_bits((uint32_t)magnitude | (limit < 0 ? 1U << 31 : 0)));
}

enum { STEP = 2 * PK_LANES, STEPS_AT_ONCE = 128 };

/* Few steps hold a value within the limit, and no branch could guess which. So they are noted
 * without branches first, and then visited. */
PK_INLINE void sift(sieve *s) {
    int64_t at = 0;
    while (at + STEP <= s->length) {
        uint8_t noted[STEPS_AT_ONCE];
        int64_t steps = pk_min((s->length - at) / STEP, STEPS_AT_ONCE), count = 0;
        vf bound = value_of_limit(s->limit);
        bool takes_all = s->limit == INT32_MAX;
        if (takes_all)
            steps = 1, noted[count++] = 0;
#pragma GCC unroll 4
        for (int64_t step = count; step < steps; step++) {
            noted[count] = (uint8_t)step;
            count += vm_any(vf_le(load_values(s, at + step * STEP, PK_LANES), bound) |
                            vf_le(load_values(s, at + step * STEP + PK_LANES, PK_LANES), bound));
        }
        for (int64_t i = 0; i < count; i++) {
            admit(s, at + (int64_t)noted[i] * STEP, PK_LANES);
            admit(s, at + (int64_t)noted[i] * STEP + PK_LANES, PK_LANES);
            if (s->count > 2 * s->k + STEP) {
                keep_smallest(s);
                steps = noted[i] + 1; /* the rest were noted under a higher limit */
                break;
            }
        }
        at += steps * STEP;
    }
    for (; at < s->length; at += PK_LANES)
        admit(s, at, s->length - at);
    keep_smallest(s);
}

/* The type and the stride are constants where it matters. */
PK_INLINE void select_from(sieve s, pk_type type, int64_t stride) {
    s.type = type;
    s.stride = stride;
    s.limit = estimate_limit(&s);
    sift(&s);
}

/* Of the keys, and of the tags. */
static inline int64_t sieve_capacity(int64_t k) {
    return (2 * k + 7 * (int64_t)PK_MAX_LANES) & -PK_MAX_LANES;
}

#endif
