pool_sources = files(
  'demand.c',
  'fit.c',
  'imports.c',
  'interpreter.c',
  'pool.c',
  'preload.c',
  'rotation.c',
  'saved_python.c',
  'saver.c',
  'settings.c',
  'warm.c',
)
pool_sources += fork_library_inc

pool_needs = [run]
pool = declare_dependency(
  link_with: static_library('pool', pool_sources, dependencies: pool_needs),
  dependencies: pool_needs,
)
