server_sources = files(
  'apis.c',
  'core/address.c',
  'core/admission.c',
  'core/box.c',
  'core/box_process.c',
  'core/budget.c',
  'core/config.c',
  'core/health.c',
  'core/image_build.c',
  'core/json_field.c',
  'core/log.c',
  'core/metrics.c',
  'core/request.c',
  'core/reset.c',
  'core/service.c',
  'core/tenant.c',
  'core/tenant_run.c',
  'http/await.c',
  'http/call.c',
  'http/listener.c',
  'http/listing.c',
  'http/offload.c',
  'http/reading.c',
  'http/router.c',
  'http/transfer.c',
  'serve.c',
)
server_sources += [
  files('v1/api.c', 'v1/execute.c', 'v1/files.c', 'v1/images.c', 'v1/metrics.c', 'v1/run.c', 'v1/sandboxes.c'),
  embed.process('v1/openapi.json'),
]
server_sources += [
  files(
    'mcp/catalog.c',
    'mcp/excerpt.c',
    'mcp/http.c',
    'mcp/revision.c',
    'mcp/rpc.c',
    'mcp/stdio.c',
    'mcp/tool.c',
    'mcp/tool_files.c',
    'mcp/tool_run.c',
  ),
  # It lives in the Python SDK, which must be whole when it is installed alone.
  embed.process(meson.project_source_root() / 'sdk/python/hutch/tools.json'),
]

server = declare_dependency(
  link_with: static_library('server', server_sources, e2b_sources, dependencies: [builder, pool, http, e2b]),
  dependencies: [builder, pool, http, e2b],
)
