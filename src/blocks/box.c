#include "blocks/box.h"

#include "blocks/bind.h"

pk_packed_boxes pk_reserve_packed_boxes(pk_context *ctx, const pk_view *boxes, bool with_centres) {
    pk_packed_boxes packed = {.source = pk_bind(ctx, boxes, PK_READ)};
    packed.batch = pk_batch_of(&packed.source);
    pk_box_planes *planes = &packed.planes;
    float **fields[] = {&planes->x,  &planes->y,  &planes->z,   &planes->dx,
                        &planes->dy, &planes->dz, &planes->cos, &planes->sin};
    for (int i = 0; i < 8; i++)
        *fields[i] = pk_reserve(ctx, packed.batch.total, sizeof(float));
    if (with_centres)
        packed.centres = pk_reserve(ctx, packed.batch.total, 3 * sizeof(double));
    return packed;
}

typedef struct box_packing {
    pk_packed_boxes sets[2];
} box_packing;

/* The items are the first set's boxes and then the second's. */
PK_PHASE void pack_boxes(const box_packing *job, pk_span span) {
    for (int64_t set = 0, first = 0; set < 2; first += job->sets[set++].batch.total)
        pk_pack_box_span(&job->sets[set],
                         (pk_span){.begin = pk_max(span.begin - first, 0),
                                   .end = pk_min(span.end - first, job->sets[set].batch.total)});
}

void pk_pack_boxes(pk_context *ctx, const pk_packed_boxes *boxes, const pk_packed_boxes *more) {
    box_packing job = {{*boxes}};
    if (more)
        job.sets[1] = *more;
    PK_LAUNCH(ctx, pack_boxes, &job, boxes->batch.total + job.sets[1].batch.total, 3);
}
