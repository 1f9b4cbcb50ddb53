project('pointkern', 'c', version: '0.1.0', meson_version: '>= 0.61',
        default_options: ['c_std=c11', 'cpp_std=c++17', 'buildtype=release', 'warning_level=2'])

cc = meson.get_compiler('c')
is_clang = cc.get_id() == 'clang'
libm = cc.find_library('m', required: false)

# Identical bits everywhere: these come after the user's flags, and undo any fast-math among them.
exact_math = ['-fno-fast-math', '-ffp-contract=off', '-fno-math-errno']

# Not dependency('openmp'), which fails with Clang 19.
openmp_args = get_option('openmp') ? ['-fopenmp'] : ['-Wno-unknown-pragmas']
openmp_link_args = get_option('openmp') ? ['-fopenmp', '-pthread'] : []

public_headers = include_directories('include')
private_headers = include_directories('include', 'src', 'simd')

subdir('offload')
subdir('src')

if not meson.is_subproject()
  subdir('examples')
  subdir('tests')
  subdir('bench')
  subdir('python')
endif
