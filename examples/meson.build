scene_dep = declare_dependency(
  link_with: static_library('scene', 'common/scene.c', build_by_default: false),
  include_directories: include_directories('common'),
  dependencies: libm,
)
