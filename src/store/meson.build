# What looks an image up. The rest is in hutch-image alone, since libarchive is slow to load.
image = declare_dependency(
  link_with: static_library('image', 'image.c', 'merge.c', 'tree.c', dependencies: [policy, wire]),
  dependencies: [policy, wire],
)

libarchive = dependency('libarchive')
image_parsers = declare_dependency(
  link_with: static_library(
    'image_parsers',
    files('checksum.c', 'layer.c', 'manifest.c'),
    dependencies: [image, libarchive],
  ),
  dependencies: [image, libarchive],
)

programs += {
  'hutch-image': {
    'sources': files('jail.c', 'main.c', 'progress.c', 'pull.c', 'store.c', 'unpack.c'),
    'dependencies': [confine, image_parsers, libseccomp],
  },
}
