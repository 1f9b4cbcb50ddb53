// kd_tree.h for native.py, over a ragged batch. Threads share the clouds, or one cloud's queries.
#include <nanoflann.hpp>

#include "kd_tree.h"

namespace {

pk_view cloud_of(float *rows, const int64_t *offsets, int64_t cloud) {
    return pk_array(rows + 4 * offsets[cloud], PK_FLOAT32, offsets[cloud + 1] - offsets[cloud], 4);
}

template <class Search> void for_each_cloud(int64_t clouds, Search search) {
    if (clouds == 1) {
        search(0);
        return;
    }
#pragma omp parallel for schedule(dynamic)
    for (int64_t cloud = 0; cloud < clouds; cloud++)
        search(cloud);
}

} // namespace

extern "C" int nanoflann_version() { return NANOFLANN_VERSION; }

extern "C" void nanoflann_ball_query(float *points, const int64_t *offsets, float *queries,
                                     const int64_t *query_offsets, int64_t clouds, float radius,
                                     int64_t k, int64_t leaf_size, int32_t *indices) {
    for_each_cloud(clouds, [&](int64_t cloud) {
        kd_tree_ball_query(cloud_of(points, offsets, cloud),
                           cloud_of(queries, query_offsets, cloud), radius, static_cast<int>(k),
                           static_cast<int>(leaf_size), indices + query_offsets[cloud] * k);
    });
}

extern "C" void nanoflann_nearest_neighbors(float *points, const int64_t *offsets, float *queries,
                                            const int64_t *query_offsets, int64_t clouds, int64_t k,
                                            int64_t leaf_size, int32_t *indices,
                                            float *squared_distances) {
    for_each_cloud(clouds, [&](int64_t cloud) {
        const int64_t first = query_offsets[cloud] * k;
        kd_tree_nearest_neighbors(cloud_of(points, offsets, cloud),
                                  cloud_of(queries, query_offsets, cloud), static_cast<int>(k),
                                  static_cast<int>(leaf_size), indices + first,
                                  squared_distances + first);
    });
}
