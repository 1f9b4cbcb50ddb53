#include "blocks/gather.h"

#include "core/check.h"

typedef struct index_check {
    const int32_t *indices;
    pk_batch rows, source;
    int64_t each;   /* slots in a row */
    int64_t *fault; /* the first slot with a bad index */
} index_check;

PK_PHASE void find_bad_index(const index_check *job, pk_span span) {
    for (int64_t slot = span.begin, end = 0; slot < span.end; slot = end) {
        int64_t cloud = pk_cloud_of(&job->rows, slot / job->each);
        vi last_row = vi_splat((int32_t)(pk_cloud_rows(&job->source, cloud) - 1));
        end = pk_min(span.end, pk_first_item(&job->rows, cloud + 1) * job->each);
        for (; slot < end; slot += PK_LANES) {
            vi index = vi_load_first(job->indices + slot, end - slot);
            unsigned bad = vm_bits(vi_lt(index, vi_splat(-1)) | vi_lt(last_row, index)) &
                           pk_first_bits(end - slot);
            if (bad) {
                pk_atomic_min(job->fault, slot + __builtin_ctz(bad));
                return;
            }
        }
    }
}

bool pk_check_indices(pk_context *ctx, const char *name, const pk_view *indices, pk_batch source) {
    index_check job = {indices->data, pk_batch_of(indices), source, indices->channels, ctx->fault};
    int64_t slot = INT64_MAX;
    if (!pk_upload(ctx, job.fault, &slot, sizeof slot))
        return false;
    PK_LAUNCH(ctx, find_bad_index, &job, pk_element_count(indices), 0.1);
    return pk_download(ctx, &slot, job.fault, sizeof slot) &&
           (slot == INT64_MAX || pk_refuse_index(ctx, name, indices, slot));
}
