#include "blocks/smallest.h"

#include "blocks/bind.h"
#include "blocks/network.h"
#include "blocks/sine.h"
#include "core/check.h"

/* One round: each segment of each row gives its k smallest values to the next round. */
typedef struct round_job {
    pk_selection from, to;
    int64_t k, segment, segments;
    int32_t *lists;
    int64_t list_capacity;
} round_job;

/* The search of one segment. Its keys are those of the values rounded to float32. */
typedef struct sieve {
    const char *values;
    pk_type type;
    int64_t stride, length, k;

    int32_t *keys, *tags; /* the values that may be among the k smallest, and their places */
    int64_t count, capacity;
    int32_t limit; /* no key above this can be */
} sieve;

PK_INLINE vf load_values(const sieve *s, int64_t at, int64_t count) {
    return vf_load_elements(s->values + at * s->stride, s->type, s->stride, count);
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
    for (int64_t group = 0; group < groups; group += PK_LANES)
        vi_store(minima + group, vf_sort_key(vf_load(minima + group)));
    pk_sort_vectors(minima, NULL, groups / PK_LANES);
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
static void sort_close_doubles(const char *values, int64_t stride, int32_t *tags, int64_t count) {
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

PK_RARE_PATH __attribute__((nonnull)) void sort_entries(int32_t *keys, int32_t *tags,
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
            if (s->count > s->capacity - STEP - PK_LANES)
                keep_smallest(s);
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

/* Gives `slots` slots of a result the values at the first `count` tags, and then padding. */
PK_INLINE void write_slots(const round_job *job, const char *values, const int32_t *tags,
                           int64_t count, int64_t slots, char *to) {
    const pk_type type = job->from.values.type;
    const int64_t from_stride = job->from.values.channel_stride, size = pk_size_of(type);
    const int64_t to_stride = job->to.values.channel_stride;
    for (int64_t slot = 0; slot < count; slot++)
        pk_copy_element(to + slot * to_stride, values + tags[slot] * from_stride, size);
    for (int64_t slot = count; slot < slots; slot += PK_LANES)
        vf_store_elements(to + slot * to_stride, type, to_stride, vf_splat(INFINITY), slots - slot);
}

PK_INLINE void select_in_segment(const round_job *job, const pk_piece *piece, int64_t row,
                                 int64_t segment, int32_t *list) {
    const pk_view *from = &job->from.values, *to = &job->to.values;
    int64_t begin = segment * job->segment, item = piece->first + row, first = segment * job->k;
    sieve s = {.length = pk_min(job->segment, job->from.length - begin),
               .keys = list,
               .tags = list + job->list_capacity,
               .capacity = job->list_capacity};
    s.k = pk_min(job->k, s.length);
    if (s.k > 0) {
        s.values = pk_row(from, piece->cloud, row) + begin * from->channel_stride;
        if (from->type == PK_FLOAT32 && from->channel_stride == 4)
            select_from(s, PK_FLOAT32, 4);
        else if (PK_LANES > 1 && from->type == PK_FLOAT16 && from->channel_stride == 2)
            select_from(s, PK_FLOAT16, 2);
        else
            select_from(s, from->type, from->channel_stride);
    }

    int64_t slots = segment == job->segments - 1 ? job->to.length - first : s.k;
    int32_t *positions = job->to.positions + item * job->to.length + first;
    for (int64_t slot = 0; slot < slots; slot += PK_LANES) {
        vm filled = vi_lt(vi_iota(), vi_splat((int32_t)(s.k - slot)));
        vi place = vi_select(filled, vi_load(s.tags + pk_min(slot, s.k)), vi_splat(0));
        place += (int32_t)begin;
        if (job->from.positions)
            place = vi_gather(job->from.positions + item * job->from.length, place);
        vi_store_first(positions + slot, vi_select(filled, place, vi_splat(-1)), slots - slot);
    }
    if (pk_is_given(to))
        write_slots(job, s.values, s.tags, s.k, slots,
                    pk_row(to, piece->cloud, row) + first * to->channel_stride);
}

PK_PHASE void select_in_segments(const round_job *job, pk_span span) {
    const pk_batch batch = pk_batch_of(&job->from.values);
    const pk_span rows = {span.begin / job->segments, pk_divide_up(span.end, job->segments), 0};
    int32_t *list = job->lists + 2 * job->list_capacity * span.worker;
    PK_FOR_EACH_PIECE (piece, &batch, rows) {
        for (int64_t row = piece.begin; row < piece.end; row++) {
            int64_t first = (piece.first + row) * job->segments;
            int64_t end = pk_min(job->segments, span.end - first);
            for (int64_t segment = pk_max(0, span.begin - first); segment < end; segment++)
                select_in_segment(job, &piece, row, segment, list);
        }
    }
}

/* Whole rows through the library's sort, for a large k. */
typedef struct sort_job {
    round_job round;
    void *keys;
    const int32_t *order;
} sort_job;

PK_PHASE void make_keys(const sort_job *job, pk_span span) {
    const pk_view *values = &job->round.from.values;
    const pk_batch elements = pk_fixed_batch(pk_total_rows(values), values->channels);
    const int64_t stride = values->channel_stride;
    PK_FOR_EACH_PIECE (row, &elements, span) {
        const char *from = pk_element(values, row.first);
        if (values->type == PK_FLOAT64) {
            for (int64_t at = row.begin; at < row.end; at++)
                ((int64_t *)job->keys)[row.first + at] =
                    pk_exact_key(from + at * stride, PK_FLOAT64) ^ INT64_MIN;
            continue;
        }
        for (int64_t at = row.begin; at < row.end; at += PK_LANES) {
            vf value = vf_load_elements(from + at * stride, values->type, stride, row.end - at);
            vi_store_first((int32_t *)job->keys + row.first + at, vf_sort_key(value) ^ INT32_MIN,
                           row.end - at);
        }
    }
}

PK_PHASE void take_leading(const sort_job *job, pk_span span) {
    const pk_selection *from = &job->round.from, *to = &job->round.to;
    const pk_batch slots = pk_fixed_batch(pk_total_rows(&from->values), to->length);
    PK_FOR_EACH_PIECE (row, &slots, span) {
        const int32_t *order = job->order + row.cloud * from->length;
        int64_t filled = pk_min(row.end, job->round.k), begin = pk_min(row.begin, filled);
        for (int64_t slot = row.begin; slot < row.end; slot++)
            to->positions[row.first + slot] = slot < filled ? order[slot] : -1;
        if (pk_is_given(&to->values))
            write_slots(&job->round, pk_element(&from->values, row.cloud * from->length),
                        order + begin, filled - begin, row.end - row.begin,
                        pk_element(&to->values, row.first + row.begin));
    }
}

bool pk_check_selection(pk_context *ctx, const pk_view *values, int64_t k, int64_t width,
                        pk_view *positions, const char *name, pk_view *chosen) {
    return pk_check_view(ctx, "values", values, PK_FLOATS, PK_ANY_CHANNELS) &&
           PK_REQUIRE(ctx, values->channels <= INT32_MAX,
                      "values has %" PRId64 " channels, but the limit is 2^31 - 1",
                      values->channels) &&
           pk_check_count(ctx, "k", k) &&
           pk_check_view(ctx, "positions", positions, PK_OUTPUT | PK_INTEGERS, width) &&
           pk_check_same_rows(ctx, "positions", positions, "values", values) &&
           pk_check_view(ctx, name, chosen, PK_OUTPUT | PK_FLOATS | PK_OPTIONAL, width) &&
           pk_check_same_type(ctx, name, chosen, "values", values) &&
           pk_check_same_rows(ctx, name, chosen, "values", values);
}

/* A round leaves no more than about one value in this many. */
#define REDUCTION 8

/* A CPU's segment stays in its cache for the second pass. A GPU's is shorter, to occupy more lanes.
 */
static int64_t segment_length(const pk_context *ctx, int64_t k) {
    return pk_max(pk_is_gpu(ctx) ? 1024 : 32768, REDUCTION * k);
}

static int64_t finalist_count(int64_t length, int64_t segment, int64_t k) {
    return length / segment * k + pk_min(length % segment, k);
}

pk_selector pk_reserve_selector(pk_context *ctx, const pk_view *values, int64_t k) {
    int64_t length = values->channels, rows = pk_total_rows(values);
    pk_selector selector = {.input = {pk_bind(ctx, values, PK_READ), NULL, length}};
    selector.k = k = pk_min(k, length);

    /* One lane of a GPU is too slow for a long list, however long the row. */
    int64_t longest_list = pk_is_gpu(ctx) ? 128 : 512;
    if (k > longest_list) {
        int64_t sorted = pk_is_gpu(ctx) ? length : pk_min(length, REDUCTION * k);
        int key_size = values->type == PK_FLOAT64 ? 8 : 4;
        selector.sorts_rows = sorted == length;
        selector.sorter = pk_reserve_sorter(ctx, pk_fixed_batch(rows, sorted), key_size);
        selector.sort_keys = pk_reserve(ctx, rows * sorted, (size_t)key_size);
        k = pk_is_gpu(ctx) ? longest_list : k;
    }

    int64_t segment = segment_length(ctx, k);
    int64_t lists = pk_workers(ctx, rows * pk_max(1, pk_divide_up(length, segment)));
    selector.list_capacity = (3 * k + 7 * (int64_t)PK_MAX_LANES) & -PK_MAX_LANES;
    selector.lists = pk_reserve(ctx, pk_times(2 * lists, selector.list_capacity), sizeof(int32_t));
    for (int i = 0; i < 2; i++) {
        length = length > segment ? finalist_count(length, segment, k) : 0;
        selector.finalists[i].values.data =
            pk_reserve(ctx, rows * length, (size_t)pk_size_of(values->type));
        selector.finalists[i].positions = pk_reserve(ctx, rows * length, sizeof(int32_t));
    }
    return selector;
}

void pk_select_smallest(pk_context *ctx, const pk_selector *selector, const pk_selection *result) {
    round_job job = {.from = selector->input,
                     .to = *result,
                     .k = selector->k,
                     .segment = segment_length(ctx, selector->k),
                     .lists = selector->lists,
                     .list_capacity = selector->list_capacity};
    int64_t rows = pk_total_rows(&job.from.values);
    if (selector->sorts_rows) {
        sort_job sorting = {job, selector->sort_keys, selector->sorter.order};
        PK_LAUNCH(ctx, make_keys, &sorting, rows * job.from.length, 0.3);
        pk_sort(ctx, &selector->sorter, selector->sort_keys);
        PK_LAUNCH(ctx, take_leading, &sorting, rows * result->length, 1);
        return;
    }
    /* Equal finalists stand in the order of their positions, so each round breaks ties alike. */
    for (int round = 0; job.segments != 1; round++, job.from = job.to) {
        job.segments = pk_max(1, pk_divide_up(job.from.length, job.segment));
        job.to = job.segments == 1 ? *result : selector->finalists[round % 2];
        if (job.segments > 1) {
            pk_view shape = job.from.values;
            shape.channels = job.to.length = finalist_count(job.from.length, job.segment, job.k);
            job.to.values = pk_dense_like(&shape, job.to.values.data, shape.type);
        }
        PK_LAUNCH(ctx, select_in_segments, &job, rows * job.segments,
                  20 + 0.15 * (double)pk_min(job.segment, job.from.length) + 10 * (double)job.k);
    }
}
