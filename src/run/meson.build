audit = declare_dependency(
  link_with: static_library(
    'audit',
    files(
      '../audit/audit.c',
      '../audit/chain.c',
      '../audit/kept.c',
      '../audit/lines.c',
      '../audit/read.c',
      '../audit/record.c',
      '../audit/retention.c',
      '../audit/search.c',
      '../audit/settings.c',
      '../audit/verify.c',
      '../audit/writer.c',
    ),
    dependencies: worker,
  ),
  dependencies: worker,
)
units += {'audit': [audit]}

# hutch-proxy links this too.
proxy_link = declare_dependency(
  link_with: static_library('proxy_link', '../wire/proxy_link.c', dependencies: [policy, libevent]),
  dependencies: [policy, libevent],
)

engine_sources = files(
  'plan/planner.c',
  '../sandbox/changes.c',
  'cache.c',
  '../sandbox/channel.c',
  'collect.c',
  'context.c',
  'cell.c',
  'driver.c',
  '../egress/egress.c',
  '../egress/audit.c',
  '../egress/proxy_process.c',
  '../egress/secrets.c',
  '../egress/trust.c',
  'engine.c',
  '../sandbox/files.c',
  'plan/git.c',
  'plan/mounts.c',
  'plan/repository.c',
  '../pool/pool.c',
  '../pool/fit.c',
  '../pool/settings.c',
  '../pool/rotation.c',
  'steps.c',
  'request.c',
  'result.c',
  'plan/root.c',
  'run.c',
  'audit.c',
  'streams.c',
  '../sandbox/sandbox.c',
  '../sandbox/upload.c',
  'diagnosis.c',
  '../pool/warm.c',
)

engine_sources += [
  files('../packages/packages.c', '../packages/cache.c', '../packages/install.c', '../packages/network.c'),
  files('../packages/requirements.c', '../packages/cache_writer.c', '../packages/place.c'),
  embed.process('../packages/installers/install_with_npm.cjs', '../packages/installers/install_with_pip.py'),
]

engine = declare_dependency(
  link_with: static_library('engine', engine_sources, fork_library_inc, dependencies: [audit, language, backend, proxy_link, worker]),
  dependencies: [audit, language, backend, proxy_link, worker],
)
