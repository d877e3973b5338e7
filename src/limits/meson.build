limits = declare_dependency(
  link_with: static_library(
    'limits',
    files('cgroup.c', 'cgroup1.c', 'cgroup2.c', 'dbus.c', 'disk/disk.c', 'disk/format.c', 'disk/reserve.c', 'headroom.c', 'limiter.c', 'procfs.c', 'scope.c', 'stopwatch.c', 'watchdog.c'),
    dependencies: [image, libevent, libm],
  ),
  dependencies: [image, libevent, libm],
)

programs += {
  'hutch-disk': {
    'sources': files('disk/folder.c', 'disk/main.c', 'disk/processes.c', 'disk/volume.c'),
    'dependencies': [confine, limits, dependency('threads')],
  },
}

units += {'stopwatch': [limits]}
