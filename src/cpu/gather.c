/* Gathering on a CPU: whole rows at a time, from a packed copy of the source if need be. */
#include "blocks/gather.h"

#include "blocks/elements.h"
#include "tiles.h"

/* Packing a source pays unless it has more than this many rows for each slot. */
#define MOST_ROWS_PER_SLOT 2

#define TILE_SLOTS 256

pk_gather pk_reserve_gather(pk_context *ctx, const pk_view *from, const int32_t *indices,
                            const pk_view *to) {
    pk_gather gather = {.from = *from, .to = *to, .indices = indices};
    const size_t size = (size_t)pk_size_of(to->type);
    gather.zeros = pk_reserve(ctx, pk_total_slots(to) > 0 ? to->channels : 0, size);
    if (!pk_channels_are_adjacent(from)) {
        int64_t rows = pk_min(pk_total_rows(from), MOST_ROWS_PER_SLOT * pk_total_slots(to));
        gather.packed = pk_reserve(ctx, rows * from->channels, size);
    }
    return gather;
}

PK_PHASE void gather_rows(const pk_gather *job, pk_span span) {
    const uintptr_t stride = (uintptr_t)job->from.row_stride;
    const uintptr_t zeros = (uintptr_t)job->zeros;
    const char *rows[TILE_SLOTS];
    PK_FOR_EACH_RUN (run, &job->to, span, TILE_SLOTS) {
        const int32_t *indices = job->indices + run.slot;
        const uintptr_t cloud = (uintptr_t)pk_cloud_data(&job->from, run.cloud);
        for (int64_t i = 0; i < run.count; i++) { /* as integers, so that there is no branch */
            uintptr_t row = cloud + (uintptr_t)indices[i] * stride, none = -(indices[i] < 0);
            rows[i] = (const char *)(row ^ ((row ^ zeros) & none)); // NOLINT(*-no-int-to-ptr)
        }
        const pk_tile tile = pk_tile_of(&job->to, &run);
        pk_write_rows(&tile, rows);
    }
}

PK_INLINE void gather_planes(const pk_view *from, const char *cloud, const int32_t *indices,
                             const pk_tile to, int64_t size) {
    const int64_t stride = from->row_stride;
    for (int64_t channel = 0; channel < to.channels; channel++) {
        const char *plane = cloud + channel * from->channel_stride;
        char *target = to.data + channel * to.channel_stride;
#pragma GCC unroll 4
        for (int64_t i = 0; i < to.slots; i++) {
            int64_t index = indices[i], keep = ~(index >> 63); /* -1 reads row 0, and drops it */
            uint64_t bits = pk_load_bits(plane + (index & keep) * stride, size);
            pk_store_bits(target + i * to.slot_stride, bits & (uint64_t)keep, size);
        }
    }
}

/* A channel at a time, so that its plane of the source stays in the cache. */
PK_PHASE void gather_elements(const pk_gather *job, pk_span span) {
    PK_FOR_EACH_RUN (run, &job->to, span, pk_channels_are_adjacent(&job->to) ? 128 : 4096) {
        const char *cloud = pk_cloud_data(&job->from, run.cloud);
        const int32_t *indices = job->indices + run.slot;
        const pk_tile to = pk_tile_of(&job->to, &run);
        if (!cloud)
            gather_rows(job, (pk_span){run.slot, run.slot + run.count, span.worker});
        else if (to.size == 8)
            gather_planes(&job->from, cloud, indices, to, 8);
        else if (to.size == 4)
            gather_planes(&job->from, cloud, indices, to, 4);
        else if (to.size == 2)
            gather_planes(&job->from, cloud, indices, to, 2);
        else
            gather_planes(&job->from, cloud, indices, to, 1);
    }
}

void pk_run_gather(pk_context *ctx, const pk_gather *gather) {
    if (pk_element_count(&gather->to) == 0)
        return;
    pk_gather job = *gather;
    const int64_t slots = pk_total_slots(&job.to);
    const int64_t bytes = job.to.channels * pk_size_of(job.to.type);
    memset(job.zeros, 0, (size_t)bytes);
    if (job.packed && pk_total_rows(&job.from) > MOST_ROWS_PER_SLOT * slots) {
        PK_LAUNCH(ctx, gather_elements, &job, slots, 0.6 * (double)job.to.channels);
        return;
    }
    if (job.packed)
        job.from = pk_pack_rows(ctx, &job.from, job.packed);
    PK_LAUNCH(ctx, gather_rows, &job, slots, 0.7 + 0.02 * (double)bytes);
}
