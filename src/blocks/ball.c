#include "blocks/ball.h"

#include "blocks/network.h"
#include "core/check.h"

typedef struct search_job {
    pk_ball_search search;
    pk_ball ball;
} search_job;

/* One query's search of its cloud. */
typedef struct probe {
    pk_planes points;
    const int32_t *rows;   /* of the points; NULL if they are in their own order */
    const int32_t *starts; /* of the cells */
    vxyz center;
    vf at_least, below;
    vm or_zero;
    bool is_ring;
    int64_t k;

    int32_t *hits; /* rows that may be among the k lowest, in no order */
    int64_t count;
    int32_t limit; /* k hits are known to be at or below this row */
} probe;

PK_INLINE vm is_neighbor(const probe *p, int64_t at) {
    vf d2 = pk_squared_distance(vxyz_load(p->points, at), p->center);
    vm inside = vf_lt(d2, p->below);
    if (p->is_ring)
        inside = (inside & vf_ge(d2, p->at_least)) | (p->or_zero & vf_eq(d2, vf_splat(0)));
    return inside;
}

PK_INLINE int64_t count_up_to(const probe *p, int32_t limit) {
    vi above = vi_splat(0);
    int64_t at = 0;
    for (; at < p->count; at += PK_LANES)
        above += vm_ones(vi_lt(vi_splat(limit), vi_load(p->hits + at)));
    return at - vi_reduce_add(above);
}

/* Lowers the limit until at most `room` hits are within it, and drops the others. Guessing the
 * limit costs far less than sorting hits that will not be kept. */
PK_INLINE void prune_hits(probe *p, int64_t room) {
    vi_store(p->hits + p->count, vi_splat(INT32_MAX));
    vi lowest = vi_load(p->hits), highest = vi_splat(0);
    for (int64_t at = 0; at < p->count; at += PK_LANES) {
        vi rows = vi_load(p->hits + at);
        lowest = vi_min(lowest, rows);
        highest = vi_max(highest, vi_select(vm_first(p->count - at), rows, highest));
    }
    int64_t low = vi_reduce_min(lowest) - 1, within_low = 0;
    int64_t high = vi_reduce_max(highest), within_high = p->count, aim = (p->k + room) / 2;
    for (int round = 0; within_high > room; round++) {
        /* Interpolation suits evenly spread rows; halving bounds the rounds for any others. */
        float share =
            round % 3 == 2 ? 0.5F : (float)(aim - within_low) / (float)(within_high - within_low);
        int64_t guess = low + (int64_t)(share * (float)(high - low));
        guess = pk_max(low + 1, pk_min(guess, high - 1));
        int64_t within = count_up_to(p, (int32_t)guess);
        if (within >= p->k)
            high = guess, within_high = within;
        else
            low = guess, within_low = within;
    }
    p->limit = (int32_t)pk_min(p->limit, high);
    int64_t kept = 0;
    for (int64_t at = 0; at < p->count; at += PK_LANES) {
        vi rows = vi_load(p->hits + at);
        kept = vi_append(p->hits, kept, rows, vm_bits(vm_not(vi_lt(vi_splat(p->limit), rows))));
    }
    p->count = kept;
}

/* Points in ascending row order: nothing after the limit, or after their own k-th hit, matters.
 * So a dense cell costs no more than a cell of about k points. */
PK_INLINE void scan_ascending(probe *p, int64_t begin, int64_t end) {
    int64_t enough = p->count + p->k;
    for (int64_t at = begin; at < end; at += PK_LANES) {
        vi rows = p->rows ? vi_load(p->rows + at) : vi_iota() + (int32_t)at;
        if (vi_first(rows) > p->limit)
            break;
        unsigned bits = vm_bits(is_neighbor(p, at) & vm_not(vi_lt(vi_splat(p->limit), rows)));
        p->count = vi_append(p->hits, p->count, rows, bits & pk_first_bits(end - at));
        if (p->count >= enough) {
            p->count = enough;
            p->limit = p->hits[enough - 1];
            break;
        }
    }
}

/* A list has room for this many hits for each one wanted, and so many more. */
#define HITS_PER_K 4
#define SHORT_RUN 64

/* Adjacent cells, which few points are best scanned as one run. */
PK_INLINE void scan_cells(probe *p, int32_t first, int32_t count) {
    int64_t begin = p->starts[first], end = p->starts[first + count];
    if (end - begin <= p->k + SHORT_RUN && p->count <= (HITS_PER_K - 1) * p->k) {
        for (int64_t at = begin; at < end; at += PK_LANES)
            p->count = vi_append(p->hits, p->count, vi_load(p->rows + at),
                                 vm_bits(is_neighbor(p, at)) & pk_first_bits(end - at));
        return;
    }
    for (int32_t i = 0, cell = count / 2; i < count; i++, cell = cell + 1 < count ? cell + 1 : 0) {
        if (p->count > (HITS_PER_K - 1) * p->k)
            prune_hits(p, p->k + p->k / 2);
        scan_ascending(p, p->starts[first + cell], p->starts[first + cell + 1]);
    }
}

/* The cells that PK_LANES balls touch: along each grid axis, the first and how many. */
typedef struct windows {
    int32_t first[3][PK_LANES], count[3][PK_LANES];
} windows;

/* A neighbor's coordinate lies strictly within `reach` of the query's, and rounding keeps that
 * order, so the window needs no slack. */
PK_INLINE void find_windows(const pk_grid_shape *shape, pk_planes queries, int64_t item,
                            float reach, windows *found) {
    PK_UNROLL
    for (int i = 0; i < 3; i++) {
        vf center = vf_load(pk_plane(queries, shape->axis[i]) + item);
        vi first = pk_grid_coordinate(shape, center - reach);
        vi last = pk_grid_coordinate(shape, center + reach);
        vi count = vi_min(last - first, vi_splat(shape->mask[i])) + 1;
        vi_store(found->first[i], first & shape->mask[i]);
        vi_store(found->count[i], vi_select(vf_eq(center, center), count, vi_splat(0)));
    }
}

/* The middle cells go first: they are the likeliest to set a low limit for the others. */
PK_INLINE int32_t from_the_middle(const pk_grid_shape *shape, const windows *window, int lane,
                                  int axis, int32_t step) {
    int32_t count = window->count[axis][lane], offset = count / 2 + step;
    offset -= offset >= count ? count : 0;
    return ((window->first[axis][lane] + offset) & shape->mask[axis]) << shape->shift[axis];
}

PK_INLINE void scan_window(probe *p, const pk_grid_shape *shape, const windows *window, int lane) {
    for (int32_t layer = 0; layer < window->count[2][lane]; layer++) {
        for (int32_t line = 0; line < window->count[1][lane]; line++) {
            int32_t base = from_the_middle(shape, window, lane, 2, layer) |
                           from_the_middle(shape, window, lane, 1, line);
            int32_t first = window->first[0][lane], left = window->count[0][lane];
            do { /* twice where the line wraps round */
                int32_t count = (int32_t)pk_min(left, shape->mask[0] + 1 - first);
                scan_cells(p, base + first, count);
                first = 0;
                left -= count;
            } while (left > 0);
        }
    }
}

PK_INLINE void write_neighbors(const probe *p, const pk_ball *ball, int64_t item) {
    int64_t k = p->k, count = pk_min(p->count, k);
    int32_t *indices = ball->indices + item * k;
    vi padding = vi_splat(count == 0 || ball->pad_with_none ? -1 : p->hits[0]);
    for (int64_t slot = 0; slot < k; slot += PK_LANES) {
        vi rows = vi_load(p->hits + pk_min(slot, count));
        vm filled = vi_lt(vi_iota(), vi_splat((int32_t)(count - slot)));
        vi_store_first(indices + slot, vi_select(filled, rows, padding), k - slot);
    }
    if (ball->counts)
        ball->counts[item] = (int32_t)count;
}

PK_INLINE void aim_probe(probe *p, pk_planes queries, int64_t item) {
    p->center = vxyz_splat(queries, item);
    p->count = 0;
    p->limit = INT32_MAX - 1;
}

PK_INLINE probe make_probe(const search_job *job, pk_planes points, int64_t cloud, int worker) {
    const pk_ball *ball = &job->ball;
    int64_t first = pk_first_item(&job->search.grid.points.packed.batch, cloud);
    return (probe){.points = pk_planes_from(points, first),
                   .at_least = vf_splat(ball->at_least),
                   .below = vf_splat(ball->below),
                   .or_zero = vi_eq(vi_splat(ball->or_zero), vi_splat(true)),
                   .is_ring = ball->at_least > 0 || ball->or_zero,
                   .k = ball->k,
                   .hits = job->search.hits + worker * job->search.hits_capacity};
}

PK_PHASE void search_cells(const search_job *job, pk_span span) {
    const pk_grid *grid = &job->search.grid;
    const pk_planes queries = grid->queries.sorted;
    /* Below this, a difference squares to 0, which the dilated form accepts at any radius. */
    const float reach = job->ball.radius > 1e-22F ? job->ball.radius : 1e-22F;
    PK_FOR_EACH_PIECE (piece, &job->search.grid.queries.packed.batch, span) {
        const pk_grid_shape shape = grid->shapes[piece.cloud];
        bool has_points = pk_cloud_rows(&grid->points.packed.batch, piece.cloud) > 0;
        probe p = make_probe(job, grid->points.sorted, piece.cloud, span.worker);
        p.rows = grid->points.bins.order + pk_first_item(&grid->points.packed.batch, piece.cloud);
        p.starts = pk_bin_starts(&grid->points.bins, piece.cloud);
        windows window;
        for (int64_t row = piece.begin; row < piece.end; row++) {
            int64_t item = piece.first + row;
            int lane = (int)((row - piece.begin) & (PK_LANES - 1));
            if (lane == 0)
                find_windows(&shape, queries, item, reach, &window);
            aim_probe(&p, queries, item);
            if (has_points)
                scan_window(&p, &shape, &window, lane);
            if (p.count > 2 * p.k + PK_LANES)
                prune_hits(&p, p.k + p.k / 2);
            pk_sort_list(p.hits, NULL, p.count);
            write_neighbors(&p, &job->ball, piece.first + grid->queries.bins.order[item]);
        }
    }
}

PK_PHASE void search_in_order(const search_job *job, pk_span span) {
    const pk_packed *points = &job->search.grid.points.packed;
    PK_FOR_EACH_PIECE (piece, &job->search.grid.queries.packed.batch, span) {
        probe p = make_probe(job, points->planes, piece.cloud, span.worker);
        for (int64_t item = piece.first + piece.begin; item < piece.first + piece.end; item++) {
            aim_probe(&p, job->search.grid.queries.packed.planes, item);
            scan_ascending(&p, 0, pk_cloud_rows(&points->batch, piece.cloud));
            write_neighbors(&p, &job->ball, item);
        }
    }
}

bool pk_describe_ball(pk_context *ctx, float radius, int64_t k,
                      const pk_ball_query_options *options, pk_ball *ball) {
    float inner = options->min_radius;
    if (!pk_check_positive(ctx, "radius", radius) || !pk_check_count(ctx, "k", k) ||
        !PK_REQUIRE(ctx, inner >= 0 && inner < radius,
                    "min_radius must be at least 0 and below the radius %g, not %g", radius, inner))
        return false;
    *ball = (pk_ball){.radius = radius,
                      .at_least = inner * inner,
                      .below = radius * radius,
                      .or_zero = options->dilated,
                      .pad_with_none = options->pad_with_none,
                      .k = k};
    if (inner > 0 && !options->dilated)
        ball->at_least = nextafterf(ball->at_least, INFINITY);
    return true;
}

pk_ball_search pk_reserve_ball_search(pk_context *ctx, const pk_view *points,
                                      const pk_view *queries, int64_t largest_k) {
    pk_packed packed = pk_reserve_packed(ctx, points);
    pk_packed asked = pk_reserve_packed(ctx, queries);
    pk_ball_search search = {.grid = pk_reserve_grid(ctx, &packed, &asked)};
    if (!ctx->measuring) { /* which reads no offsets */
        search.most_points = pk_largest_cloud(points);
        search.most_queries = pk_largest_cloud(queries);
    }
    int64_t most_hits = pk_min(HITS_PER_K * largest_k + SHORT_RUN, pk_most_rows(&packed.batch));
    search.hits_capacity = (most_hits + 2 * (int64_t)PK_MAX_LANES) & -PK_MAX_LANES;
    int64_t lists = pk_workers(ctx, asked.batch.total);
    search.hits = pk_reserve(ctx, pk_times(lists, search.hits_capacity), sizeof(int32_t));
    return search;
}

void pk_prepare_ball_search(pk_context *ctx, pk_ball_search *search, float radius,
                            const double *origin) {
    pk_pack(ctx, &search->grid.points.packed, &search->grid.queries.packed, origin);

    /* A grid costs about as much as a few scans of the cloud, and a search in it as much as a scan
     * of some sixty vectors. */
    int64_t queries_each = search->most_queries, vectors_each = search->most_points / PK_LANES;
    search->uses_grid = queries_each > 4 * (int64_t)PK_LANES && vectors_each > 64;
    if (search->uses_grid)
        pk_build_grid(ctx, &search->grid, radius);
}

void pk_search_ball(pk_context *ctx, const pk_ball_search *search, const pk_ball *ball) {
    search_job job = {*search, *ball};
    int64_t queries = search->grid.queries.packed.batch.total;
    double vectors = (double)search->most_points / PK_LANES;
    if (search->uses_grid)
        PK_LAUNCH(ctx, search_cells, &job, queries, 100 + (double)ball->k);
    else
        PK_LAUNCH(ctx, search_in_order, &job, queries, vectors + (double)ball->k);
}
