#include "blocks/voxel_grid.h"
#include "operator.h"

typedef struct decoding {
    pk_voxel_space space;
    const void *keys;
    pk_type key_type;
    int32_t *cells;
} decoding;

/* Free of branches once the last two arguments are constants, so the compiler vectorizes it. */
PK_INLINE void decode_span(const decoding job, pk_span span, pk_type key_type, bool is_wide) {
    for (int64_t item = span.begin; item < span.end; item++) {
        uint64_t key = key_type == PK_INT32 ? ((const uint32_t *)job.keys)[item]
                                            : ((const uint64_t *)job.keys)[item];
        int32_t cell[3];
        int32_t off_grid = key_type == PK_INT32 ? -((uint32_t)key > (uint32_t)job.space.last_key)
                                                : -(key > (uint64_t)job.space.last_key);
        pk_cell_of_key(&job.space, key, is_wide, cell);
        for (int axis = 0; axis < 3; axis++)
            job.cells[3 * item + axis] = cell[axis] | off_grid;
    }
}

PK_PHASE void decode_keys(const decoding *job, pk_span span) {
    if (job->key_type == PK_INT32)
        decode_span(*job, span, PK_INT32, false);
    else if (pk_key_type(&job->space) == PK_INT32)
        decode_span(*job, span, PK_INT64, false);
    else
        decode_span(*job, span, PK_INT64, true);
}

PK_OPERATOR(pk_voxel_cells, (ctx, keys, grid, cells),
            (pk_context * ctx, pk_view keys, const pk_voxel_grid *grid, pk_view cells)) {
    decoding job = {.key_type = keys.type};
    if (!pk_check_view(ctx, "keys", &keys, PK_INTEGERS, 1) ||
        !pk_describe_voxel_space(ctx, grid, &job.space) ||
        !pk_check_key_type(ctx, &keys, &job.space) ||
        !pk_check_view(ctx, "cells", &cells, PK_OUTPUT | PK_INTEGERS, 3) ||
        !pk_check_same_rows(ctx, "cells", &cells, "keys", &keys))
        return ctx->status;

    do {
        job.keys = pk_bind_dense(ctx, &keys, keys.type, PK_READ).data;
        job.cells = pk_bind_dense(ctx, &cells, PK_INT32, PK_WRITE).data;
    } while (pk_reserve_again(ctx));
    if (!pk_start(ctx))
        return ctx->status;

    PK_LAUNCH(ctx, decode_keys, &job, pk_total_rows(&keys), 0.8);
    return pk_finish(ctx);
}
