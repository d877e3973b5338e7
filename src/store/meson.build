# What the engine links. The rest is in hutch-image alone, since libarchive is slow to load.
image = declare_dependency(
  link_with: static_library(
    'image',
    files('build_cache.c', 'change_set.c', 'checksum.c', 'commit.c', 'image.c', 'merge.c', 'snapshot.c', 'stack.c', 'step.c', 'store.c', 'tree.c'),
    dependencies: [confine, policy, wire],
  ),
  dependencies: [confine, policy, wire],
)

libarchive = dependency('libarchive')
image_parsers = declare_dependency(
  link_with: static_library(
    'image_parsers',
    files(
      'archive/contents.c',
      'archive/export.c',
      'archive/layer.c',
      'archive/manifest.c',
      'files/attributes.c',
      'files/diff.c',
      'files/fingerprint.c',
      'files/flatten.c',
      'files/upper.c',
      'files/walk.c',
    ),
    dependencies: [image, libarchive],
  ),
  dependencies: [image, libarchive],
)

store_workers = declare_dependency(
  link_with: static_library(
    'store_workers',
    files('tool/jail.c', 'tool/progress.c', 'tool/worker.c'),
    dependencies: [image_parsers, libseccomp],
  ),
  dependencies: [image_parsers, libseccomp],
)

programs += {
  'hutch-image': {
    'sources': files(
      'tool/bootstrap.c',
      'tool/collect.c',
      'tool/import.c',
      'tool/main.c',
      'tool/push.c',
      'tool/skopeo.c',
      'tool/steps.c',
      'tool/unpack.c',
      'tool/usage.c',
    ),
    'dependencies': store_workers,
  },
}

if get_option('tests')
  executable('store-driver', meson.project_source_root() / 'tests/images/store_driver.c', dependencies: image)
endif
