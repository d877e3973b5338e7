sandbox_sources = files(
  'changes.c',
  'channel.c',
  'files.c',
  'plan.c',
  'ports.c',
  'process.c',
  'sandbox.c',
  'usage_history.c',
  'upload.c',
)

sandbox_needs = [backend, egress, image]
sandbox = declare_dependency(
  link_with: static_library('sandbox', sandbox_sources, dependencies: sandbox_needs),
  dependencies: sandbox_needs,
)
units += {'sandbox': [sandbox]}
