wanted = get_option('benchmarks')
if wanted.disabled()
  subdir_done()
endif
has_nanoflann = (add_languages('cpp', native: false, required: wanted) and
                 meson.get_compiler('cpp').has_header('nanoflann.hpp', required: wanted))

# Baselines get the flags that suit them best.
baseline_args = meson.is_cross_build() or has_offload ? [] : cc.get_supported_arguments('-march=native')

subdir('peers')

google_benchmark = dependency('benchmark', required: wanted)
if not (google_benchmark.found() and has_nanoflann)
  subdir_done()
endif

executable('bench',
  'bench.c',
  'bench_ball_query.c',
  'bench_boxes.c',
  'bench_grouping.c',
  'bench_launch.c',
  'bench_nearest_neighbors.c',
  'bench_query_and_group.c',
  'bench_regions.c',
  'bench_sampling.c',
  'bench_selection.c',
  'bench_voxels.c',
  'kd_tree.cpp',
  'shim.cpp',
  'workloads.c',
  c_args: baseline_args, cpp_args: baseline_args + ['-Wno-unknown-pragmas'], # one thread
  include_directories: '../simd',
  dependencies: [pointkern_shared_dep, scene_dep, google_benchmark],
)

executable('save_workloads', 'save_workloads.c', 'workloads.c',
           dependencies: [pointkern_shared_dep, scene_dep])
