wraps = []
foreach name : [
  'account_assume',
  'dns_start',
  'id_range_map',
  'identity_drop_privileges',
  'landlock_apply',
  'mount_setattr',
  'namespaces_fork',
  'namespaces_set_up',
  'receive_with_fds',
  'root_inside_drop',
  'root_inside_nest',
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
