audit_sources = files(
  'audit.c',
  'chain.c',
  'kept.c',
  'lines.c',
  'read.c',
  'record.c',
  'retention.c',
  'runs.c',
  'search.c',
  'settings.c',
  'skim.c',
  'verify.c',
  'writer.c',
)

audit_needs = [worker]
audit = declare_dependency(
  link_with: static_library('audit', audit_sources, dependencies: audit_needs),
  dependencies: audit_needs,
)
units += {'audit': [audit]}
