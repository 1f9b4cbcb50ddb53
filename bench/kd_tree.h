/* nanoflann, for C. Each call builds its tree, as an operator builds its grid. Points and queries
 * are rows of four float32. */
#ifndef BENCH_KD_TREE_H
#define BENCH_KD_TREE_H

#include <pointkern/pointkern.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Gives what pk_ball_query() does. */
void kd_tree_ball_query(pk_view points, pk_view queries, float radius, int k, int leaf_size,
                        int32_t *indices);

/* Gives what pk_nearest_neighbors() does, but for the order of ties. */
void kd_tree_nearest_neighbors(pk_view points, pk_view queries, int k, int leaf_size,
                               int32_t *indices, float *squared_distances);

#ifdef __cplusplus
}
#endif

#endif
