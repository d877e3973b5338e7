egress_sources = files(
  'audit.c',
  'egress.c',
  'proxy_process.c',
  'secrets.c',
  'trust.c',
)

egress_needs = [audit, loop_pump, proxy_messages, system]
egress = declare_dependency(
  link_with: static_library('egress', egress_sources, dependencies: egress_needs),
  dependencies: egress_needs,
)
