"""Point-cloud operators on NumPy arrays; pointkern.torch has the same with autograd.

Shapes are given for a single cloud. A fixed batch has one more axis in front. A ragged batch has
all clouds' rows in one array, and `offsets` (clouds + 1 values from 0) that divide them; a second
set of rows, such as queries or boxes, has offsets of its own.

Indices are int32 and count from the start of their own cloud; -1 means no point. Ties go to the
lowest index. A point with a NaN or infinite coordinate is never a neighbor, a sample, in a box or
in a voxel. Inputs are read in place, whatever their strides.
"""

from pointkern import _core
from pointkern._numpy import NumpyOperators as _NumpyOperators
from pointkern._operators.boxes import BoxGradients as BoxGradients
from pointkern._operators.boxes import Kept as Kept
from pointkern._operators.grouping import Scattered as Scattered
from pointkern._operators.regions import PooledCells as PooledCells
from pointkern._operators.regions import PooledPoints as PooledPoints
from pointkern._operators.sampling import Selection as Selection
from pointkern._operators.search import Balls as Balls
from pointkern._operators.search import Groups as Groups
from pointkern._operators.search import Neighbors as Neighbors
from pointkern._operators.voxels import UniqueVoxels as UniqueVoxels
from pointkern._operators.voxels import VoxelGrid as VoxelGrid
from pointkern._operators.voxels import Voxelized as Voxelized
from pointkern._runtime import get_backend as get_backend
from pointkern._runtime import get_threads as get_threads
from pointkern._runtime import release_memory as release_memory
from pointkern._runtime import set_threads as set_threads

__version__ = _core.describe()[0]

_on_arrays = _NumpyOperators()

ball_query = _on_arrays.ball_query
nearest_neighbors = _on_arrays.nearest_neighbors
query_and_group = _on_arrays.query_and_group
query_and_group_scales = _on_arrays.query_and_group_scales

farthest_point_sample = _on_arrays.farthest_point_sample
farthest_feature_sample = _on_arrays.farthest_feature_sample
farthest_matrix_sample = _on_arrays.farthest_matrix_sample
top_k = _on_arrays.top_k
selection_sort = _on_arrays.selection_sort

group = _on_arrays.group
gather = _on_arrays.gather
group_gradient = _on_arrays.group_gradient
interpolate = _on_arrays.interpolate
interpolate_gradient = _on_arrays.interpolate_gradient
scatter = _on_arrays.scatter
scatter_gradient = _on_arrays.scatter_gradient

voxel_keys = _on_arrays.voxel_keys
voxel_cells = _on_arrays.voxel_cells
unique_voxels = _on_arrays.unique_voxels
voxelize = _on_arrays.voxelize

box_overlap = _on_arrays.box_overlap
box_overlap_pairs = _on_arrays.box_overlap_pairs
box_overlap_pairs_gradient = _on_arrays.box_overlap_pairs_gradient
nms = _on_arrays.nms

points_in_boxes = _on_arrays.points_in_boxes
points_in_boxes_mask = _on_arrays.points_in_boxes_mask
count_points_in_boxes = _on_arrays.count_points_in_boxes
roi_point_pool = _on_arrays.roi_point_pool
roi_aware_pool = _on_arrays.roi_aware_pool
roi_aware_pool_gradient = _on_arrays.roi_aware_pool_gradient

# Computed, so that help() shows every public name.
__all__ = [name for name in dir() if not name.startswith("_")]
