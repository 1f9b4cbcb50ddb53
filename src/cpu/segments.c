/* Reducing lists on a CPU: vectors run along the channels, and the totals stay in registers. */
#include "blocks/fold.h"
#include "tiles.h"

/* Results for an output whose channels are apart wait in a tile of this size. */
#define TILE_SLOTS 256
#define TILE_BYTES 128

pk_segments pk_reserve_segments(pk_context *ctx, const pk_view *from, pk_fold fold,
                                const pk_view *to) {
    pk_segments segments = {.from = *from, .to = *to, .fold = fold};
    if (!pk_lies_in_rows(from))
        segments.packed = pk_reserve(ctx, pk_element_count(from), (size_t)pk_size_of(from->type));
    return segments;
}

/* Folds `groups` groups of `lanes` channels, from `channel` of the tile's row on. */
PK_INLINE void fold_part(const pk_segments *job, const pk_list *list, char *row, int64_t first,
                         int64_t channel, int groups, int64_t lanes, pk_type type, pk_fold fold) {
    const int64_t size = pk_size_of(type), step = pk_lanes_of(type);
    const pk_columns at = {first + channel, step, row + channel * size, step * size};
    pk_fold_list(job, list, at, groups, lanes, type, fold);
}

/* `to` has adjacent channels, and stands for those from `first` on. */
PK_INLINE void fold_run(const pk_segments *shared, const pk_run run, const pk_tile to,
                        int64_t first, pk_type type, pk_fold fold) {
    const pk_segments job = *shared; /* a copy, which no store can change */
    const int64_t lanes = pk_lanes_of(type), last_lanes = pk_min(lanes, to.channels);
    const bool has_wide =
        pk_size_of(type) >= 4 && (fold == PK_FOLD_SUM || fold == PK_FOLD_WEIGHTED);
    pk_list list = pk_lists_of(&job, &run);
    for (int64_t i = 0; i < run.count; i++) {
        pk_open_list(&job, &run, run.slot + i, &list);
        char *row = to.data + i * to.slot_stride;
        int64_t done = 0;
        for (; has_wide && done + 8 * lanes <= to.channels; done += 8 * lanes)
            fold_part(&job, &list, row, first, done, 8, lanes, type, fold);
        for (; done + 4 * lanes <= to.channels; done += 4 * lanes)
            fold_part(&job, &list, row, first, done, 4, lanes, type, fold);
        for (; done < to.channels; done += lanes) /* the last may overlap the one before */
            fold_part(&job, &list, row, first, pk_min(done, to.channels - last_lanes), 1,
                      last_lanes, type, fold);
    }
}

PK_INLINE void fold_run_of(const pk_segments *job, const pk_run *run, const pk_tile *to,
                           int64_t first, pk_type type) {
    if (job->fold == PK_FOLD_MAX)
        fold_run(job, *run, *to, first, type, PK_FOLD_MAX);
    else if (job->fold == PK_FOLD_WEIGHTED)
        fold_run(job, *run, *to, first, type, PK_FOLD_WEIGHTED);
    else if (job->fold == PK_FOLD_DIVIDED)
        fold_run(job, *run, *to, first, type, PK_FOLD_DIVIDED);
    else if (job->fold == PK_FOLD_WON)
        fold_run(job, *run, *to, first, type, PK_FOLD_WON);
    else
        fold_run(job, *run, *to, first, type, PK_FOLD_SUM);
}

static void fold_rows(const pk_segments *job, const pk_run *run, const pk_tile *to, int64_t first) {
    if (job->to.type == PK_FLOAT32)
        fold_run_of(job, run, to, first, PK_FLOAT32);
    else if (job->to.type == PK_FLOAT16)
        fold_run_of(job, run, to, first, PK_FLOAT16);
    else if (job->to.type == PK_BFLOAT16)
        fold_run_of(job, run, to, first, PK_BFLOAT16);
    else
        fold_run_of(job, run, to, first, PK_FLOAT64);
}

PK_PHASE void fold_in_place(const pk_segments *job, pk_span span) {
    PK_FOR_EACH_RUN (run, &job->to, span, INT64_MAX) {
        const pk_tile to = pk_tile_of(&job->to, &run);
        fold_rows(job, &run, &to, 0);
    }
}

PK_PHASE void fold_through_tiles(const pk_segments *job, pk_span span) {
    const int64_t size = pk_size_of(job->to.type), width = pk_elements_in(TILE_BYTES, size);
    _Alignas(64) char results[TILE_SLOTS * TILE_BYTES];
    PK_FOR_EACH_RUN (run, &job->to, span, TILE_SLOTS) {
        for (int64_t first = 0; first < job->to.channels; first += width) {
            const pk_tile to = pk_tile_channels(pk_tile_of(&job->to, &run), first, width);
            const pk_tile waiting = {results, to.slots, to.channels, TILE_BYTES, size, size};
            fold_rows(job, &run, &waiting, first);
            pk_write_spaced_rows(&to, results, TILE_BYTES);
        }
    }
}

void pk_reduce_segments(pk_context *ctx, const pk_segments *segments) {
    if (pk_element_count(&segments->to) == 0)
        return;
    pk_segments job = *segments;
    if (job.packed)
        job.from = pk_pack_rows(ctx, &job.from, job.packed);
    job.from.sample_stride = pk_slot_stride(&job.from);

    const int64_t slots = pk_total_slots(&job.to);
    const double length = job.starts ? (double)job.items.total / (double)slots : (double)job.length;
    const double slot_ns = (1 + length) * (1 + 0.07 * (double)job.to.channels);
    if (pk_channels_are_adjacent(&job.to))
        PK_LAUNCH(ctx, fold_in_place, &job, slots, slot_ns);
    else
        PK_LAUNCH(ctx, fold_through_tiles, &job, slots, slot_ns);
}
