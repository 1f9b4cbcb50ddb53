criterion = dependency('criterion', required: get_option('tests'))
if not criterion.found()
  subdir_done()
endif

suites = [
  'ball_query',
  'box_overlap',
  'box_overlap_pairs_gradient',
  'context',
  'embedding',
  'farthest_sample',
  'group',
  'interpolate',
  'nearest_neighbors',
  'nms',
  'points_in_boxes',
  'query_and_group',
  'roi_aware_pool',
  'roi_point_pool',
  'scatter',
  'selection_sort',
  'top_k',
  'unique_voxels',
  'voxel_keys',
  'voxelize',
]

references = files('reference/boxes.c', 'reference/grouping.c', 'reference/regions.c',
                   'reference/sampling.c', 'reference/search.c', 'reference/selection.c',
                   'reference/voxels.c', 'support/table.c')
sources = references + files('support/emulator.c', 'support/pages.c', 'support/sweep.c')
foreach suite : suites
  sources += files('test_@0@.c'.format(suite))
endforeach

test_args = exact_math + ['-D_GNU_SOURCE']
test_link_args = []
if has_offload
  sources += files('support/separate_memory.c')
  foreach name : ['GOMP_target_ext', 'omp_target_alloc', 'omp_target_free', 'omp_target_memcpy']
    test_link_args += '-Wl,--wrap=' + name
  endforeach
endif

primitives = []
primitive_suites = []
foreach name, flags : cpu_backends
  primitive_suites += 'primitives_' + name
  primitives += static_library('primitives_' + name, 'primitives.c', dependencies: criterion,
                               c_args: test_args + openmp_args + flags,
                               include_directories: [cpu_headers, '../examples/common']
                              ).extract_all_objects(recursive: false)
endforeach

tests = executable('tests', sources, c_args: test_args + openmp_args, link_args: test_link_args,
                   objects: primitives, include_directories: private_headers,
                   dependencies: [pointkern_static_dep, scene_dep, criterion])

# Threads sleep at barriers, since the sweep uses more of them than a small machine has.
foreach suite : suites + primitive_suites
  test(suite, tests, suite: 'operators', timeout: 1200,
       args: ['--jobs=1', '--filter=@0@/*'.format(suite)],
       env: {'OMP_WAIT_POLICY': 'passive'})
endforeach

# It replaces malloc, as the sanitizers do.
if get_option('b_sanitize') == 'none'
  test('no_heap', executable('no_heap', 'no_heap.c',
                             dependencies: [pointkern_shared_dep, pipeline_dep, scene_dep]))
endif
