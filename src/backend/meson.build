subdir('microvm')

backend_sources = microvm_backend_sources + files(
  'backend.c',
  '../limits/cgroup.c',
  '../limits/cgroup1.c',
  '../limits/cgroup2.c',
  'docker/backend.c',
  'docker/cgroup.c',
  'docker/request.c',
  '../limits/dbus.c',
  'gvisor/backend.c',
  'host.c',
  'level.c',
  '../limits/limiter.c',
  'native/backend.c',
  '../limits/procfs.c',
  '../base/loop/reaper.c',
  '../limits/scope.c',
  'native/template.c',
  'wasm/backend.c',
  '../limits/watchdog.c',
)

backend = declare_dependency(
  link_with: static_library('backend', backend_sources, gvisor_shim_inc, dependencies: [confine, image, policy, libevent, libm]),
  dependencies: [confine, image, policy, libevent, libm],
)

programs += {
  'hutch-container': {
    'sources': files('docker/keeper/client.c', 'docker/keeper/main.c', 'docker/keeper/mounts.c', 'docker/keeper/stage.c'),
    'dependencies': [backend, image],
  },
}

units += {'host': [backend]}
