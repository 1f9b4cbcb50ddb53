/* A tree of bounding boxes over each cloud, for searches that have no fixed radius.
 *
 * The points are sorted along a Morton curve and cut into leaves of equal length. A node of level 0
 * bounds PK_FANOUT leaves, and a node of each level above bounds that many nodes, so the tree needs
 * no links. Any order of the points gives exact results; a good one only gives tight boxes. */
#ifndef PK_BLOCKS_TREE_H
#define PK_BLOCKS_TREE_H

#include "blocks/points.h"
#include "blocks/sort.h"

#define PK_LEAF_BITS 5
#define PK_LEAF (1 << PK_LEAF_BITS)
#define PK_FANOUT_BITS 4
#define PK_FANOUT (1 << PK_FANOUT_BITS)
#define PK_MAX_LEVELS 7

/* The row of a place that holds no finite point. */
#define PK_NO_ROW INT32_MAX

/* A child with no finite point is infinitely far from everything. */
typedef struct pk_node {
    float low[3][PK_FANOUT], high[3][PK_FANOUT];
    int32_t lowest_row[PK_FANOUT];
} pk_node;

/* One cloud's curve: cubic cells, with more bits on the longer axes. */
typedef struct pk_curve {
    float low[3], scale;
    int32_t bits[3];
    uint8_t shift[3][24]; /* how far each bit of a cell moves up in the key */
} pk_curve;

typedef struct pk_tree {
    pk_packed points;
    pk_curve *curves; /* by cloud */
    int32_t *keys;    /* by item */
    pk_sorter sorter;
    pk_planes sorted; /* each cloud padded to whole leaves */
    int32_t *rows;    /* of those */
    pk_node *nodes;
    int extra_bits, level; /* while building */
} pk_tree;

/* Where a cloud's arrays start. With the number of clouds, these give the arrays' lengths. */
PK_INLINE int64_t pk_first_place(int64_t first_item, int64_t cloud) {
    return (first_item / PK_LEAF + cloud) * PK_LEAF;
}

PK_INLINE int64_t pk_first_node(int64_t first_item, int64_t cloud) {
    return first_item / (PK_LEAF * PK_FANOUT / 2) + cloud;
}

/* One cloud's tree. */
typedef struct pk_cloud_tree {
    pk_planes sorted;
    int32_t *rows;
    pk_node *nodes;
    int64_t count;
    int levels;
    int32_t level_start[PK_MAX_LEVELS];
} pk_cloud_tree;

/* Each child of a node of this level spans 2 to this power of places. */
PK_INLINE int pk_child_bits(int level) { return PK_LEAF_BITS + level * PK_FANOUT_BITS; }

PK_INLINE pk_cloud_tree pk_tree_of(const pk_tree *tree, int64_t cloud) {
    int64_t first = pk_first_item(&tree->points.batch, cloud), at = pk_first_place(first, cloud);
    pk_cloud_tree one = {.sorted = {tree->sorted.x + at, tree->sorted.y + at, tree->sorted.z + at},
                         .rows = tree->rows + at,
                         .nodes = tree->nodes + pk_first_node(first, cloud),
                         .count = pk_cloud_rows(&tree->points.batch, cloud)};
    for (int64_t start = 0, nodes = one.count ? 2 : 0; nodes > 1; start += nodes) {
        one.level_start[one.levels++] = (int32_t)start;
        nodes = ((one.count - 1) >> pk_child_bits(one.levels)) + 1;
    }
    return one;
}

/* No point in the box is nearer. That holds to the last bit, because this is the distance to a real
 * place in it, and rounding keeps order. */
PK_INLINE vf pk_distance_to_box(vxyz from, vxyz low, vxyz high) {
    vxyz nearest = {vf_clamp(from.x, low.x, high.x), vf_clamp(from.y, low.y, high.y),
                    vf_clamp(from.z, low.z, high.z)};
    return pk_squared_distance(nearest, from);
}

/* Positions along the curve. Points outside its cells take the nearest; NaN comes last. */
PK_INLINE vi pk_curve_key(const pk_curve *curve, vxyz point) {
    vi key = vi_splat(0);
    PK_UNROLL
    for (int axis = 0; axis < 3; axis++) {
        vf coordinate = axis == 0 ? point.x : axis == 1 ? point.y : point.z;
        vi cell = vf_truncate(vf_clamp((coordinate - curve->low[axis]) * curve->scale, vf_splat(0),
                                       vf_splat((float)((1 << curve->bits[axis]) - 1))));
        vi bit = vi_splat(1);
        for (int i = 0; i < curve->bits[axis]; i++, bit += bit)
            key |= (cell & bit) << curve->shift[axis][i];
    }
    int32_t last = (1 << (curve->bits[0] + curve->bits[1] + curve->bits[2])) - 1;
    return vi_select(vf_eq(point.x, point.x), vi_min(key, vi_splat(last - 1)), vi_splat(last));
}

/* The keys of a span of `packed`, each on the curve of its own cloud of the tree. */
PK_INLINE void pk_place_on_curves(const pk_tree *tree, const pk_packed *packed, int32_t *keys,
                                  pk_span span) {
    PK_FOR_EACH_PIECE (piece, &packed->batch, span) {
        int64_t end = piece.first + piece.end;
        for (int64_t item = piece.first + piece.begin; item < end; item += PK_LANES) {
            vi key = pk_curve_key(&tree->curves[piece.cloud], vxyz_load(packed->planes, item));
            vi_store_first(keys + item, key, end - item);
        }
    }
}

#define pk_reserve_tree PK_VARIANT(pk_reserve_tree)
#define pk_build_tree PK_VARIANT(pk_build_tree)

pk_tree pk_reserve_tree(pk_context *ctx, const pk_packed *points);

/* The points must be packed. The curve has 2^extra_bits cells for each point: more of them follow
 * the densest parts more closely, and take longer to sort. */
void pk_build_tree(pk_context *ctx, pk_tree *tree, int extra_bits);

#endif
