e2b_parsers = declare_dependency(
  link_with: static_library('e2b_parsers', 'framing/frame.c', 'framing/multipart.c', dependencies: base),
  dependencies: base,
)
units += {'e2b': [e2b_parsers]}

# These are built as part of the server.
e2b = declare_dependency(dependencies: [e2b_parsers, dependency('zlib')])
e2b_sources = files(
  'access.c',
  'account.c',
  'api.c',
  'code.c',
  'control/api.c',
  'control/create.c',
  'control/list.c',
  'control/metrics.c',
  'control/pause.c',
  'control/pending.c',
  'control/sandboxes.c',
  'control/snapshots.c',
  'control/traffic.c',
  'entry.c',
  'files.c',
  'input.c',
  'lifecycle.c',
  'network.c',
  'process.c',
  'reply.c',
  'sandbox.c',
  'startup.c',
  'templates/building.c',
  'templates/catalog.c',
  'templates/dockerfile.c',
  'templates/routes.c',
  'templates/uploads.c',
  'upload.c',
  'watch.c',
)
e2b_sources += embed.process('scripts/add_user.sh', 'scripts/start.sh')
