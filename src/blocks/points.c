#include "blocks/points.h"

#include "blocks/bind.h"

pk_packed pk_reserve_packed(pk_context *ctx, const pk_view *points) {
    pk_packed packed = {.source = pk_bind(ctx, points, PK_READ)};
    packed.batch = pk_batch_of(&packed.source);
    packed.planes = pk_reserve_planes(ctx, packed.batch.total);
    packed.origins = pk_reserve(ctx, packed.batch.clouds, 3 * sizeof(double));
    return packed;
}

typedef struct packing {
    pk_packed points, queries;
    bool relative, has_origin;
    double origin[3];
} packing;

PK_INLINE bool read_if_finite(const pk_view *view, int64_t cloud, int64_t row, double point[3]) {
    bool finite = true;
    for (int axis = 0; axis < 3; axis++) {
        point[axis] =
            pk_load_double(pk_row(view, cloud, row) + axis * view->channel_stride, view->type);
        finite &= __builtin_fabs(point[axis]) < INFINITY;
    }
    return finite;
}

PK_PHASE void find_origins(const packing *job, pk_span span) {
    for (int64_t cloud = span.begin; cloud < span.end; cloud++) {
        double *origin = job->points.origins + 3 * cloud;
        int64_t rows = job->has_origin ? 0 : pk_cloud_rows(&job->points.batch, cloud), row = 0;
        while (row < rows && !read_if_finite(&job->points.source, cloud, row, origin))
            row++;
        for (int axis = 0; axis < 3 && row == rows; axis++)
            origin[axis] = job->origin[axis];
    }
}

PK_INLINE void pack_span(const packing *job, const pk_packed *packed, pk_span span) {
    const pk_view view = packed->source;
    const pk_planes planes = packed->planes;
    const vf nan = vf_splat(NAN);
    PK_FOR_EACH_PIECE (piece, &packed->batch, span) {
        const char *rows = pk_row(&view, piece.cloud, 0);
        const double *origin = job->relative ? job->points.origins + 3 * piece.cloud : NULL;
        for (int64_t row = piece.begin; row < piece.end; row += PK_LANES) {
            const char *from = rows + row * view.row_stride;
            int64_t left = piece.end - row;
            vxyz point = origin ? vxyz_read_relative(&view, from, left, origin)
                                : vxyz_read(&view, from, left);
            vm finite = vxyz_is_finite(point);
            point = (vxyz){vf_select(finite, point.x, nan), vf_select(finite, point.y, nan),
                           vf_select(finite, point.z, nan)};
            vxyz_store_first(planes, piece.first + row, point, left);
        }
    }
}

/* The points and then the queries are the items of one phase, which saves a launch. */
PK_PHASE void pack_rows(const packing *job, pk_span span) {
    int64_t points = job->points.batch.total;
    for (int second = 0; second < 2; second++) {
        pk_span part = second ? (pk_span){pk_max(span.begin - points, 0), span.end - points, 0}
                              : (pk_span){span.begin, pk_min(span.end, points), 0};
        pack_span(job, second ? &job->queries : &job->points, part);
    }
}

void pk_pack(pk_context *ctx, const pk_packed *points, const pk_packed *queries,
             const double *origin) {
    packing job = {.points = *points, .has_origin = origin != NULL};
    if (queries)
        job.queries = *queries;
    if (origin)
        memcpy(job.origin, origin, sizeof job.origin);
    job.relative = points->source.type == PK_FLOAT64 || job.queries.source.type == PK_FLOAT64;
    if (job.relative)
        PK_LAUNCH(ctx, find_origins, &job, points->batch.clouds, 10);
    PK_LAUNCH(ctx, pack_rows, &job, points->batch.total + job.queries.batch.total, 0.6);
}
