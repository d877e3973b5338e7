pool_sources = files(
  'fit.c',
  'pool.c',
  'rotation.c',
  'settings.c',
  'warm.c',
)
pool_sources += fork_library_inc

pool_needs = [run]
pool = declare_dependency(
  link_with: static_library('pool', pool_sources, dependencies: pool_needs),
  dependencies: pool_needs,
)
