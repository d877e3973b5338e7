libseccomp = dependency('libseccomp', version: '>= 2.5')

# Filters are compiled now, at build time, and embedded.
filter_compiler = declare_dependency(sources: files('seccomp/filter_compiler.c', 'seccomp/table.c'), include_directories: inc)
make_filter = executable('make-filter', 'seccomp/make_filter.c', dependencies: filter_compiler)
filter_inc = custom_target(output: 'filter.inc', command: make_filter, capture: true)
tracing_filter_inc = custom_target(output: 'tracing_filter.inc', command: [make_filter, 'tracing'], capture: true)

# What static programs are built from too, so nothing here may look up a name.
confine_sources = [
  files(
    'copy_up.c',
    'disk.c',
    'launch/fork_request.c',
    'hide.c',
    'ids/id_range.c',
    'ids/identity.c',
    'ids/idmap.c',
    'inspect.c',
    'landlock.c',
    'launch/launcher.c',
    'launch/renames.c',
    'namespaces.c',
    'overlay.c',
    'proc_view.c',
    'project.c',
    'restrict.c',
    'ids/root_inside.c',
    'rootfs.c',
  'snapshot.c',
    'launch/runsc.c',
    'seccomp/filter.c',
    'seccomp/root_rules.c',
    'seccomp/refused.c',
    'seccomp/table.c',
    'launch/template.c',
    'trees.c',
    'walk.c',
    'worktrees.c',
    'writable_root.c',
  ),
  filter_inc,
  tracing_filter_inc,
]

confine = declare_dependency(
  link_with: static_library('confine', confine_sources, 'ids/id_range_find.c', dependencies: wire),
  dependencies: wire,
)

profile_compiler = declare_dependency(
  link_with: static_library('profile_compiler', 'seccomp/profile_compiler.c', 'seccomp/table.c', dependencies: [base, libseccomp]),
  dependencies: [base, libseccomp],
)

programs += {'hutch-seccomp': {'sources': files('seccomp/main.c'), 'dependencies': profile_compiler}}
units += {'filter': [confine]}
