wraps = []
foreach name : [
  'dns_start',
  'identity_drop_privileges',
  'landlock_apply',
  'namespaces_fork',
  'namespaces_set_up',
  'receive_with_fds',
  'rootfs_enter',
  'syscall_filter_apply',
]
  wraps += '-Wl,--wrap=' + name
endforeach

executable(
  'init-with-holes',
  'holes.c',
  init_sources,
  kwargs: static_program + {'link_args': static_program['link_args'] + wraps},
)
