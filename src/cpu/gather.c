/* Gathering on a CPU: whole rows at a time, from a packed copy of the source if need be. */
#include "blocks/gather.h"

#include "blocks/elements.h"
#include "tiles.h"

/* Packing a source pays unless it has more than this many rows for each slot. */
#define MOST_ROWS_PER_SLOT 2

#define TILE_SLOTS 512

/* What a band of one cloud may take of the second-level cache. */
#define BAND_BYTES (256 << 10)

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

/* As integers, so that there is no branch and compilers use vectors. */
PK_INLINE void find_rows(const char **rows, const int32_t *indices, int64_t count,
                         const char *cloud, int64_t stride, const char *zeros) {
    for (int64_t i = 0; i < count; i++) {
        uintptr_t row = (uintptr_t)cloud + (uintptr_t)(indices[i] * stride);
        uintptr_t none = (uintptr_t)((int64_t)indices[i] >> 63);
        rows[i] = (const char *)(row ^ ((row ^ (uintptr_t)zeros) & none)); // NOLINT(*-int-to-ptr)
    }
}

PK_PHASE void gather_rows(const pk_gather *job, pk_span span) {
    const int64_t stride = pk_total_rows(&job->from) > 1 ? job->from.row_stride : 0;
    const char *rows[TILE_SLOTS];
    PK_FOR_EACH_RUN (run, &job->to, span, TILE_SLOTS) {
        const int32_t *indices = job->indices + run.slot;
        const char *cloud = pk_cloud_data(&job->from, run.cloud);
        if (stride == (int32_t)stride) /* few CPUs multiply 64-bit lanes */
            find_rows(rows, indices, run.count, cloud, (int32_t)stride, job->zeros);
        else
            find_rows(rows, indices, run.count, cloud, stride, job->zeros);
        const pk_tile tile = pk_tile_of(&job->to, &run);
        pk_write_rows(&tile, rows);
    }
}

PK_INLINE void gather_plane(char *to, int64_t to_stride, const char *plane, int64_t stride,
                            const int32_t *indices, int64_t count, int64_t size, bool has_none) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) {
        int64_t index = indices[i], keep = has_none ? ~(index >> 63) : -1;
        uint64_t bits = pk_load_bits(plane + (index & keep) * stride, size); /* -1 reads row 0 */
        pk_store_bits(to + i * to_stride, bits & (uint64_t)keep, size);
    }
}

PK_INLINE void gather_planes(const pk_view *from, const char *cloud, const int32_t *indices,
                             const pk_tile to, int64_t size) {
    int32_t signs = 0;
    for (int64_t i = 0; i < to.slots; i++)
        signs |= indices[i];
    const bool plain = signs >= 0 && from->row_stride == size && to.slot_stride == size;
    for (int64_t channel = 0; channel < to.channels; channel++) {
        const char *plane = cloud + channel * from->channel_stride;
        char *target = to.data + channel * to.channel_stride;
        if (plain)
            gather_plane(target, size, plane, size, indices, to.slots, size, false);
        else
            gather_plane(target, to.slot_stride, plane, from->row_stride, indices, to.slots, size,
                         true);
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

static bool packs(const pk_gather *job) {
    return job->packed &&
           pk_total_rows(&job->from) <= MOST_ROWS_PER_SLOT * pk_total_slots(&job->to);
}

static double slot_ns(int64_t bytes) { return 0.7 + 0.04 * (double)bytes; }

/* With a NULL context, on the calling thread. */
static void gather_whole(pk_context *ctx, pk_gather job, bool packing) {
    const int64_t slots = pk_total_slots(&job.to);
    const double ns = slot_ns(job.to.channels * pk_size_of(job.to.type));
    if (packing)
        job.from = pk_pack_rows(ctx, &job.from, job.packed);
    if (pk_channels_are_adjacent(&job.from))
        PK_LAUNCH(ctx, gather_rows, &job, slots, ns);
    else
        PK_LAUNCH(ctx, gather_elements, &job, slots, ns);
}

/* Between two channels-first arrays, each thread takes a band of one cloud's channels at a time.
 * That band of the source then stays in the thread's own cache while it is read at random. */
typedef struct banding {
    pk_gather whole;
    int64_t width, bands; /* channels in a band, and bands in a cloud */
} banding;

static pk_view band_of(const pk_view *view, int64_t cloud, int64_t first, int64_t width) {
    const pk_batch batch = pk_batch_of(view);
    const char *data = pk_cloud_data(view, cloud);
    pk_view band = *view;
    band.data = data ? (char *)data + first * view->channel_stride : NULL;
    band.offsets = NULL;
    band.clouds = 1;
    band.rows = pk_cloud_rows(&batch, cloud);
    band.channels = pk_min(width, view->channels - first);
    return band;
}

PK_PHASE void gather_bands(const banding *job, pk_span span) {
    const pk_gather *whole = &job->whole;
    const pk_batch points = pk_batch_of(&whole->from), queries = pk_batch_of(&whole->to);
    const bool packing = packs(whole), alone = span.end - span.begin == points.clouds * job->bands;
    for (int64_t item = span.begin; item < span.end; item++) {
        const int64_t cloud = item / job->bands, first = item % job->bands * job->width;
        pk_gather band = *whole;
        band.from = band_of(&whole->from, cloud, first, job->width);
        band.to = band_of(&whole->to, cloud, first, job->width);
        band.indices += pk_first_item(&queries, cloud) * band.to.samples;
        if (packing && !alone) /* one thread reuses the same room, which is in its cache */
            band.packed +=
                pk_size_of(band.to.type) *
                (pk_first_item(&points, cloud) * whole->to.channels + first * band.from.rows);
        gather_whole(NULL, band, packing);
    }
}

void pk_run_gather(pk_context *ctx, const pk_gather *gather) {
    const pk_view *from = &gather->from, *to = &gather->to;
    if (pk_element_count(to) == 0)
        return;
    const int64_t size = pk_size_of(to->type);
    memset(gather->zeros, 0, (size_t)(to->channels * size));

    const int64_t rows = pk_max(1, pk_total_rows(from) / from->clouds);
    const int64_t lines = pk_max(1, BAND_BYTES / PK_LINE_BYTES / rows);
    banding job = {*gather, pk_min(to->channels, lines * pk_elements_in(PK_LINE_BYTES, size)), 0};
    job.bands = pk_divide_up(to->channels, job.width);
    const int64_t equal_bands = job.bands * (to->offsets ? 1 : to->clouds);
    if (gather->packed && !pk_channels_are_adjacent(to) && pk_slots_are_even(to) &&
        2 * equal_bands > pk_threads(ctx))
        PK_LAUNCH(ctx, gather_bands, &job, to->clouds * job.bands,
                  slot_ns(job.width * size) * (double)pk_total_slots(to) / (double)to->clouds);
    else
        gather_whole(ctx, *gather, packs(gather));
}

PK_PHASE void gather_rows_of_pair(const pk_gather pair[2], pk_span span) {
    for (int64_t slot = span.begin; slot < span.end; slot += TILE_SLOTS)
        for (int i = 0; i < 2; i++)
            gather_rows(&pair[i],
                        (pk_span){slot, pk_min(slot + TILE_SLOTS, span.end), span.worker});
}

void pk_run_gather_pair(pk_context *ctx, const pk_gather pair[2]) {
    if (pair[0].packed || pair[1].packed || pk_element_count(&pair[0].to) == 0 ||
        pk_element_count(&pair[1].to) == 0) {
        pk_run_gather(ctx, &pair[0]);
        pk_run_gather(ctx, &pair[1]);
        return;
    }
    const int64_t size = pk_size_of(pair->to.type);
    for (int i = 0; i < 2; i++)
        memset(pair[i].zeros, 0, (size_t)(pair[i].to.channels * size));
    PK_LAUNCH(ctx, gather_rows_of_pair, pair, pk_total_slots(&pair->to),
              1.4 + 0.03 * (double)((pair[0].to.channels + pair[1].to.channels) * size));
}
