/* Farthest point sampling over points, features or a distance matrix. */
#include "blocks/gather.h"
#include "blocks/sampler.h"
#include "operator.h"

typedef struct tiling {
    pk_sampler sampler;
    int64_t *origin_rows; /* by cloud, for float64 */
} tiling;

PK_INLINE double feature_at(const pk_view *features, int64_t cloud, int64_t row, int64_t channel) {
    return pk_load_double(pk_row(features, cloud, row) + channel * features->channel_stride,
                          features->type);
}

PK_PHASE void find_origin_rows(const tiling *job, pk_span span) {
    const pk_view *features = &job->sampler.source;
    for (int64_t cloud = span.begin; cloud < span.end; cloud++) {
        int64_t row = 0, rows = pk_cloud_rows(&job->sampler.batch, cloud);
        for (int64_t channel = 0; channel < features->channels && row + 1 < rows; channel++) {
            if (!(__builtin_fabs(feature_at(features, cloud, row, channel)) < INFINITY)) {
                row++;
                channel = -1;
            }
        }
        job->origin_rows[cloud] = row;
    }
}

PK_PHASE void fill_tiles(const tiling *job, pk_span span) {
    const pk_view *features = &job->sampler.source;
    PK_FOR_EACH_PIECE (piece, &job->sampler.batch, span) {
        for (int64_t row = piece.begin; row < piece.end; row++) {
            float *tiled =
                pk_tiled(&job->sampler, pk_first_place(&job->sampler.batch, piece.cloud) + row);
            bool finite = true;
            for (int64_t channel = 0; channel < features->channels; channel++) {
                double value = feature_at(features, piece.cloud, row, channel);
                if (features->type == PK_FLOAT64)
                    value -=
                        feature_at(features, piece.cloud, job->origin_rows[piece.cloud], channel);
                tiled[channel * PK_LEAF] = (float)value;
                finite &= __builtin_fabsf((float)value) < INFINITY;
            }
            if (!finite)
                tiled[0] = NAN;
        }
    }
}

static pk_status sample(pk_context *ctx, pk_measure measure, const char *name,
                        const pk_view *source, const pk_sample_options *options,
                        const pk_view *indices) {
    const pk_sample_options chosen = PK_OPTIONS(ctx, options);
    if (!pk_check_view(ctx, "starts", &chosen.starts, PK_INTEGERS | PK_OPTIONAL, 1) ||
        !pk_check_row_per_cloud(ctx, "starts", &chosen.starts, name, source) ||
        !pk_check_origin(ctx, chosen.origin) ||
        !pk_check_view(ctx, "indices", indices, PK_OUTPUT | PK_INTEGERS, 1) ||
        !pk_check_same_clouds(ctx, "indices", indices, name, source))
        return ctx->status;

    tiling job = {.sampler.measure = measure};
    pk_sampler *sampler = &job.sampler;
    pk_view starts;
    do {
        if (measure == PK_BY_POINTS)
            sampler->points = pk_reserve_packed(ctx, source);
        sampler->source =
            measure == PK_BY_POINTS ? sampler->points.source : pk_bind(ctx, source, PK_READ);
        sampler->batch = pk_batch_of(&sampler->source);
        pk_view picks = pk_bind_dense(ctx, indices, PK_INT32, PK_WRITE);
        sampler->samples = pk_batch_of(&picks);
        sampler->indices = picks.data;
        starts = pk_bind_dense(ctx, &chosen.starts, PK_INT32, PK_READ);
        sampler->starts = starts.data;

        int64_t places = pk_all_places(&sampler->batch);
        sampler->nearest = pk_reserve(ctx, places, sizeof(float));
        if (measure == PK_BY_FEATURES) {
            sampler->tiles = pk_reserve(ctx, pk_times(places, source->channels), sizeof(float));
            job.origin_rows = pk_reserve(ctx, source->clouds, sizeof *job.origin_rows);
        }
        pk_reserve_picks(ctx, sampler);
    } while (pk_reserve_again(ctx));
    if (!pk_start(ctx))
        return ctx->status;

    starts = pk_batched(pk_array(starts.data, PK_INT32, 1, 1), source->clouds);
    if (starts.data && !pk_check_indices(ctx, "starts", &starts, sampler->batch))
        return ctx->status;
    if (sampler->samples.total == 0)
        return pk_finish(ctx);

    if (measure == PK_BY_POINTS)
        pk_pack(ctx, &sampler->points, NULL, chosen.origin);
    if (measure == PK_BY_FEATURES && source->type == PK_FLOAT64)
        PK_LAUNCH(ctx, find_origin_rows, &job, source->clouds, (double)source->channels);
    if (measure == PK_BY_FEATURES)
        PK_LAUNCH(ctx, fill_tiles, &job, sampler->batch.total, (double)source->channels);
    pk_run_picks(ctx, sampler);
    return pk_finish(ctx);
}

PK_OPERATOR(pk_farthest_point_sample, (ctx, points, options, indices),
            (pk_context * ctx, pk_view points, const pk_sample_options *options, pk_view indices)) {
    if (!pk_check_points(ctx, "points", &points))
        return ctx->status;
    return sample(ctx, PK_BY_POINTS, "points", &points, options, &indices);
}

PK_OPERATOR(pk_farthest_feature_sample, (ctx, features, options, indices),
            (pk_context * ctx, pk_view features, const pk_sample_options *options,
             pk_view indices)) {
    if (!pk_check_view(ctx, "features", &features, PK_FLOATS, PK_ANY_CHANNELS))
        return ctx->status;
    return sample(ctx, PK_BY_FEATURES, "features", &features, options, &indices);
}

PK_OPERATOR(pk_farthest_matrix_sample, (ctx, distances, options, indices),
            (pk_context * ctx, pk_view distances, const pk_sample_options *options,
             pk_view indices)) {
    if (!pk_check_view(ctx, "distances", &distances, PK_FLOATS,
                       distances.offsets ? PK_ANY_CHANNELS : distances.rows))
        return ctx->status;
    if (!PK_REQUIRE(ctx, ctx->measuring || pk_largest_cloud(&distances) <= distances.channels,
                    "distances has fewer channels than its largest cloud has rows"))
        return ctx->status;
    return sample(ctx, PK_BY_MATRIX, "distances", &distances, options, &indices);
}
