scene_dep = declare_dependency(
  link_with: static_library('scene', 'common/scene.c', build_by_default: false),
  include_directories: include_directories('common'),
  dependencies: libm,
)

foreach name : ['pointnet2', 'pointpillars']
  test('example_' + name, executable(name, name + '.c', dependencies: [pointkern_dep, scene_dep]))
endforeach
