dockerfile = declare_dependency(
  link_with: static_library(
    'dockerfile',
    files(
      'copy/mode.c',
      'dockerfile/expand.c',
      'dockerfile/forms.c',
      'dockerfile/lines.c',
      'dockerfile/mount.c',
      'dockerfile/parse.c',
      'dockerfile/patterns.c',
    ),
    dependencies: policy,
  ),
  dependencies: policy,
)
units += {'dockerfile': [dockerfile]}

# What the builder and hutch-copy share.
copy_items = declare_dependency(
  link_with: static_library(
    'copy_items',
    files('copy/item.c', 'copy/job.c', 'copy/resolve.c', 'copy/select.c'),
    dependencies: [dockerfile, image],
  ),
  dependencies: [dockerfile, image],
)

builder = declare_dependency(
  link_with: static_library(
    'builder',
    files('build.c', 'command.c', 'files.c', 'images.c', 'layer.c', 'order.c', 'ordered.c', 'policy.c', 'sandboxed.c', 'settings.c', 'stages.c', 'state.c'),
    dependencies: [copy_items, packages],
  ),
  dependencies: [copy_items, packages],
)

programs += {
  'hutch-copy': {
    'sources': files('copy/main.c', 'copy/owner.c', 'copy/place.c', 'copy/unpack.c'),
    'dependencies': [copy_items, store_workers],
  },
}
