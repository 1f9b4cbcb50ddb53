/* Farthest point sampling on a CPU. A thread samples a cloud, and with points it keeps them in a
 * tree, so that a pick visits only the leaves that it can bring nearer. */
#include "blocks/sampler.h"

/* Beside each node of the tree. Distances are kept as their bits, which order as they do. */
typedef struct pk_reach {
    int32_t
        farthest[PK_FANOUT];  /* the largest distance in each child; negative if all are picked */
    int32_t place[PK_FANOUT]; /* of the lowest row that has it, or UNKNOWN */
} pk_reach;

#define UNKNOWN (-1)
#define PICKED (-1)

typedef struct walk {
    pk_cloud_tree tree;
    pk_reach *reaches;
    int32_t *nearest; /* by place */
    int64_t pick;     /* the place of the latest pick */
} walk;

PK_INLINE int32_t update_leaf(const walk *w, int64_t leaf, vxyz picked) {
    const pk_planes sorted = w->tree.sorted;
    int32_t *nearest = w->nearest;
    vi farthest = vi_splat(PICKED), pick = vi_splat((int32_t)(w->pick - leaf * PK_LEAF));
    PK_UNROLL
    for (int i = 0; i < PK_LEAF; i += PK_LANES) {
        int64_t at = leaf * PK_LEAF + i;
        vi distance = vf_bits(pk_squared_distance(vxyz_load(sorted, at), picked));
        distance = vi_min(distance, vi_load(nearest + at));
        distance = vi_select(vi_eq(vi_iota() + i, pick), vi_splat(PICKED), distance);
        vi_store(nearest + at, distance);
        farthest = vi_max(farthest, distance);
    }
    return vi_reduce_max(farthest);
}

PK_INLINE vxyz corners(const float planes[3][PK_FANOUT], int vector) {
    int at = vector * PK_LANES;
    return (vxyz){vf_load(planes[0] + at), vf_load(planes[1] + at), vf_load(planes[2] + at)};
}

/* Brings a node's points up to date with the latest pick, and returns their largest distance. */
// NOLINTNEXTLINE(misc-no-recursion): at most PK_MAX_LEVELS deep
static int32_t update_node(const walk *w, int level, int64_t index) {
    enum { VECTORS = PK_FANOUT / PK_LANES };
    const vxyz picked = vxyz_splat(w->tree.sorted, w->pick);
    const pk_node *node = w->tree.nodes + w->tree.level_start[level] + index;
    pk_reach *reach = w->reaches + w->tree.level_start[level] + index;

    /* The pick's own child changes even if its distances are all 0 already. */
    uint64_t own = (uint64_t)((w->pick >> pk_child_bits(level)) - index * PK_FANOUT);
    unsigned touched = own < PK_FANOUT ? 1U << own : 0;
    vi farthest[VECTORS];
    PK_UNROLL
    for (int i = 0; i < VECTORS; i++) {
        farthest[i] = vi_load(reach->farthest + i * PK_LANES);
        vi distance =
            vf_bits(pk_distance_to_box(picked, corners(node->low, i), corners(node->high, i)));
        touched |= vm_bits(vi_lt(distance, farthest[i])) << i * PK_LANES;
    }
    for (; touched; touched &= touched - 1) {
        int child = __builtin_ctz(touched);
        int64_t below = index * PK_FANOUT + child;
        int32_t value = level ? update_node(w, level - 1, below) : update_leaf(w, below, picked);
        reach->place[child] = UNKNOWN;
        if (PK_LANES == 1) {
            farthest[child] = vi_splat(value);
            continue;
        }
        PK_UNROLL
        for (int i = 0; i < VECTORS; i++) /* in registers: a vector load waits for a scalar store */
            farthest[i] = vi_select(vi_eq(vi_iota() + i * PK_LANES, vi_splat(child)),
                                    vi_splat(value), farthest[i]);
    }
    vi most = farthest[0];
    PK_UNROLL
    for (int i = 0; i < VECTORS; i++) {
        vi_store(reach->farthest + i * PK_LANES, farthest[i]);
        most = vi_max(most, farthest[i]);
    }
    return vi_reduce_max(most);
}

PK_INLINE uint32_t lanes_equal_to(const int32_t *values, int count, int32_t wanted) {
    uint32_t bits = 0;
    PK_UNROLL
    for (int i = 0; i < count; i += PK_LANES)
        bits |= vm_bits(vi_eq(vi_load(values + i), vi_splat(wanted))) << i;
    return bits;
}

PK_INLINE int32_t lower_row(const walk *w, int32_t a, int32_t b) {
    return a == UNKNOWN || w->tree.rows[b] < w->tree.rows[a] ? b : a;
}

PK_INLINE int32_t find_in_leaf(const walk *w, int64_t leaf, int32_t distance) {
    int32_t best = UNKNOWN;
    uint32_t tied = lanes_equal_to(w->nearest + leaf * PK_LEAF, PK_LEAF, distance);
    do
        best = lower_row(w, best, (int32_t)(leaf * PK_LEAF + __builtin_ctz(tied)));
    while (tied &= tied - 1);
    return best;
}

/* The place of the lowest row at a node's largest distance. Answers are remembered until a pick
 * touches their child, so that thousands of tied points cost no more than a few. */
// NOLINTNEXTLINE(misc-no-recursion): at most PK_MAX_LEVELS deep
static int32_t find_in_node(const walk *w, int level, int64_t index, int32_t distance) {
    pk_reach *reach = w->reaches + w->tree.level_start[level] + index;
    int32_t best = UNKNOWN;
    uint32_t tied = lanes_equal_to(reach->farthest, PK_FANOUT, distance);
    do {
        int child = __builtin_ctz(tied);
        int64_t below = index * PK_FANOUT + child;
        if (reach->place[child] == UNKNOWN)
            reach->place[child] = level ? find_in_node(w, level - 1, below, distance)
                                        : find_in_leaf(w, below, distance);
        best = lower_row(w, best, reach->place[child]);
    } while (tied &= tied - 1);
    return best;
}

/* Every finite point starts infinitely far. Returns the place of `start`, or UNKNOWN. */
static int32_t begin_walk(const walk *w, int32_t start) {
    const vi infinity = vf_bits(vf_splat(INFINITY)), none = vi_splat(PK_NO_ROW);
    int32_t place = UNKNOWN;
    for (int64_t at = 0; at < pk_divide_up(w->tree.count, PK_LEAF) * PK_LEAF; at += PK_LANES) {
        vi rows = vi_load(w->tree.rows + at);
        vi_store(w->nearest + at, vi_select(vi_eq(rows, none), vi_splat(PICKED), infinity));
        unsigned found = vm_bits(vi_eq(rows, vi_splat(start)));
        place = found ? (int32_t)at + __builtin_ctz(found) : place;
    }
    for (int64_t node = 0; node <= w->tree.level_start[w->tree.levels - 1]; node++) {
        for (int i = 0; i < PK_FANOUT; i += PK_LANES) {
            vm empty = vi_eq(vi_load(w->tree.nodes[node].lowest_row + i), none);
            vi_store(w->reaches[node].farthest + i, vi_select(empty, vi_splat(PICKED), infinity));
            vi_store(w->reaches[node].place + i, vi_splat(UNKNOWN));
        }
    }
    return place;
}

static int64_t pick_by_tree(const pk_sweep *sweep, int32_t start, int32_t *picks, int64_t wanted) {
    const pk_sampler *sampler = sweep->sampler;
    walk w = {.tree = pk_tree_of(&sampler->tree, sweep->cloud),
              .reaches = sampler->reaches + pk_first_node(sweep->first, sweep->cloud),
              .nearest = (int32_t *)sweep->nearest};
    int top = w.tree.levels - 1;
    if (start < 0) {
        const pk_node *root = &w.tree.nodes[w.tree.level_start[top]];
        start = PK_NO_ROW;
        for (int child = 0; child < PK_FANOUT; child++)
            start = (int32_t)pk_min(start, root->lowest_row[child]);
        if (start == PK_NO_ROW)
            return 0;
    }
    w.pick = begin_walk(&w, start);
    for (int64_t count = 0;;) {
        picks[count++] = w.tree.rows[w.pick];
        int32_t distance = count < wanted ? update_node(&w, top, 0) : PICKED;
        if (distance < 0)
            return count;
        w.pick = find_in_node(&w, top, 0, distance);
    }
}

static int64_t pick_by_sweeps(const pk_sweep *sweep, int32_t start, int32_t *picks,
                              int64_t wanted) {
    int32_t lowest = pk_begin_sweeps(sweep, 0, PK_LANES).row, pick = start >= 0 ? start : lowest;
    int64_t count = 0;
    while (pick >= 0) {
        picks[count++] = pick;
        pick = count < wanted ? pk_sweep_pick(sweep, pick, 0, PK_LANES).row : -1;
    }
    return count;
}

PK_PHASE void sample_clouds(const pk_sampler *sampler, pk_span span) {
    for (int64_t cloud = span.begin; cloud < span.end; cloud++) {
        const pk_sweep sweep = pk_sweep_of(sampler, cloud);
        int32_t *picks = sampler->indices + pk_first_item(&sampler->samples, cloud);
        int64_t wanted = pk_cloud_rows(&sampler->samples, cloud), count = 0;
        if (wanted > 0 && sweep.rows > 0)
            count = (sampler->uses_tree ? pick_by_tree : pick_by_sweeps)(
                &sweep, pk_given_start(&sweep), picks, wanted);
        while (count < wanted)
            picks[count++] = -1;
    }
}

void pk_reserve_picks(pk_context *ctx, pk_sampler *sampler) {
    const pk_batch *batch = &sampler->batch;
    /* Building the tree costs about as much as 4 sweeps for each lane, and a pick in it as much as
     * a sweep of 64 vectors. */
    sampler->uses_tree = sampler->measure == PK_BY_POINTS &&
                         pk_most_rows(batch) > 64 * (int64_t)PK_LANES &&
                         pk_most_rows(&sampler->samples) > 8 * (int64_t)PK_LANES;
    if (!sampler->uses_tree)
        return;
    sampler->tree = pk_reserve_tree(ctx, &sampler->points);
    sampler->reaches =
        pk_reserve(ctx, pk_first_node(batch->total, batch->clouds), sizeof(pk_reach));
}

void pk_run_picks(pk_context *ctx, pk_sampler *sampler) {
    double clouds = (double)sampler->batch.clouds;
    double pick_ns = sampler->uses_tree ? 150 : (double)sampler->batch.total / clouds / PK_LANES;
    if (sampler->uses_tree)
        pk_build_tree(ctx, &sampler->tree, 5);
    PK_LAUNCH(ctx, sample_clouds, sampler, sampler->batch.clouds,
              pick_ns * (double)sampler->samples.total / clouds);
}
