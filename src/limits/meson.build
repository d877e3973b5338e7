limits = declare_dependency(
  link_with: static_library(
    'limits',
    files('cgroup.c', 'cgroup1.c', 'cgroup2.c', 'dbus.c', 'limiter.c', 'procfs.c', 'scope.c', 'watchdog.c'),
    dependencies: [base, libevent, libm],
  ),
  dependencies: [base, libevent, libm],
)
