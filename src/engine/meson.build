audit = declare_dependency(
  link_with: static_library(
    'audit',
    files(
      'audit.c',
      'audit_chain.c',
      'audit_kept.c',
      'audit_lines.c',
      'audit_read.c',
      'audit_record.c',
      'audit_retention.c',
      'audit_search.c',
      'audit_settings.c',
      'audit_verify.c',
      'audit_writer.c',
    ),
    dependencies: worker,
  ),
  dependencies: worker,
)
units += {'audit': [audit]}

# hutch-proxy links this too.
proxy_link = declare_dependency(
  link_with: static_library('proxy_link', 'proxy_link.c', dependencies: [policy, libevent]),
  dependencies: [policy, libevent],
)

engine_sources = files(
  'blueprint.c',
  'changes.c',
  'cache.c',
  'channel.c',
  'collect.c',
  'context.c',
  'context_call.c',
  'driver.c',
  'egress.c',
  'egress_audit.c',
  'egress_proxy.c',
  'egress_secrets.c',
  'egress_trust.c',
  'engine.c',
  'files.c',
  'git.c',
  'mounts.c',
  'repository.c',
  'pool.c',
  'pool_fit.c',
  'pool_settings.c',
  'pool_template.c',
  'program.c',
  'request.c',
  'result.c',
  'root.c',
  'run.c',
  'run_audit.c',
  'run_streams.c',
  'sandbox.c',
  'upload.c',
  'verdict.c',
  'warm.c',
)

engine_sources += [
  files('packages.c', 'packages_cache.c', 'packages_install.c', 'packages_network.c'),
  files('packages_order.c', 'packages_parcel.c', 'packages_place.c'),
  embed.process('installers/install_with_npm.cjs', 'installers/install_with_pip.py'),
]

engine = declare_dependency(
  link_with: static_library('engine', engine_sources, fork_library_inc, dependencies: [audit, language, backend, proxy_link, worker]),
  dependencies: [audit, language, backend, proxy_link, worker],
)
