subdir('microvm')

backend_sources = microvm_backend_sources + files(
  'backend.c',
  'docker/backend.c',
  'docker/cgroup.c',
  'docker/request.c',
  'gvisor/backend.c',
  'host.c',
  'level.c',
  'native/backend.c',
  'native/template.c',
  'wasm/backend.c',
)

backend = declare_dependency(
  link_with: static_library('backend', backend_sources, gvisor_shim_inc, dependencies: [confine, image, limits, policy, worker]),
  dependencies: [confine, image, limits, policy, worker],
)

programs += {
  'hutch-container': {
    'sources': files('docker/keeper/client.c', 'docker/keeper/main.c', 'docker/keeper/mounts.c', 'docker/keeper/rootless.c', 'docker/keeper/stage.c'),
    'dependencies': [backend, image],
  },
}

units += {'host': [backend]}
