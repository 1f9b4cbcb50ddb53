#include "kd_tree.h"

#include <algorithm>
#include <nanoflann.hpp>
#include <vector>

namespace {

struct Cloud {
    const float *rows;
    size_t count;

    size_t kdtree_get_point_count() const { return count; }
    float kdtree_get_pt(size_t row, size_t axis) const { return rows[4 * row + axis]; }
    template <class Box> bool kdtree_get_bbox(Box & /* unknown */) const { return false; }
};

using Tree =
    nanoflann::KDTreeSingleIndexAdaptor<nanoflann::L2_Simple_Adaptor<float, Cloud>, Cloud, 3>;

// Collects indices alone, which is faster than nanoflann's own list of pairs.
struct Hits {
    using DistanceType = float;
    float limit;
    std::vector<int32_t> rows;

    bool addPoint(float /* d2, already below the limit */, uint32_t row) {
        rows.push_back(static_cast<int32_t>(row));
        return true;
    }
    float worstDist() const { return limit; }
    static bool full() { return true; }
    size_t size() const { return rows.size(); }
    void sort() {}
};

} // namespace

void kd_tree_ball_query(pk_view points, pk_view queries, float radius, int k, int leaf_size,
                        int32_t *indices) {
    const Cloud cloud{static_cast<const float *>(points.data), static_cast<size_t>(points.rows)};
    const Tree tree(3, cloud, {static_cast<size_t>(leaf_size)});
    Hits hits{radius * radius, {}};
#pragma omp parallel for schedule(dynamic, 64) firstprivate(hits)
    for (int64_t query = 0; query < queries.rows; query++) {
        int32_t *found = indices + query * k;
        hits.rows.clear();
        tree.findNeighbors(hits, static_cast<const float *>(queries.data) + 4 * query, {});
        auto first = hits.rows.begin(),
             last = first + std::min<int64_t>(k, hits.rows.end() - first);
        std::nth_element(first, last, hits.rows.end());
        std::sort(first, last);
        std::fill(std::copy(first, last, found), found + k, first == last ? -1 : *first);
    }
}

void kd_tree_nearest_neighbors(pk_view points, pk_view queries, int k, int leaf_size,
                               int32_t *indices, float *squared_distances) {
    const Cloud cloud{static_cast<const float *>(points.data), static_cast<size_t>(points.rows)};
    const Tree tree(3, cloud, {static_cast<size_t>(leaf_size)});
#pragma omp parallel for schedule(dynamic, 64)
    for (int64_t query = 0; query < queries.rows; query++)
        tree.knnSearch(static_cast<const float *>(queries.data) + 4 * query, k,
                       reinterpret_cast<uint32_t *>(indices) + query * k,
                       squared_distances + query * k);
}
