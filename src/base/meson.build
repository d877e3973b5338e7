# These need libc alone, so hutch-init compiles them too.
base_sources = files(
  'alloc.c',
  'buf.c',
  'child.c',
  'clock.c',
  'error.c',
  'io.c',
  'path.c',
  'random.c',
  'strv.c',
  'text.c',
)

base = declare_dependency(
  link_with: static_library(
    'base',
    base_sources,
    files('base64.c', 'digest.c', 'dirs.c', 'host.c', 'json.c'),
    include_directories: inc,
    dependencies: [jansson, libmd],
  ),
  include_directories: inc,
  dependencies: [jansson, libmd],
)
units += {'base': [base]}

worker_needs = [base, libevent, dependency('threads')]
worker = declare_dependency(
  link_with: static_library('worker', files('loop/reaper.c', 'loop/worker.c'), dependencies: worker_needs),
  dependencies: worker_needs,
)
units += {'worker': [worker]}
