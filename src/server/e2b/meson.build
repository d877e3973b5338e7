e2b_parsers = declare_dependency(
  link_with: static_library('e2b_parsers', 'framing/frame.c', 'framing/multipart.c', dependencies: base),
  dependencies: base,
)
units += {'e2b': [e2b_parsers]}

# These are built as part of the server.
e2b = declare_dependency(dependencies: [e2b_parsers, dependency('zlib')])
e2b_sources = files(
  'access.c',
  'api.c',
  'code.c',
  'control.c',
  'entry.c',
  'files.c',
  'input.c',
  'list.c',
  'network.c',
  'process.c',
  'reply.c',
  'sandbox.c',
  'upload.c',
  'watch.c',
)
