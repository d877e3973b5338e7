# The engine needs only to find the parts and describe the machine.
microvm_shared_sources = files('firecracker.c', 'kernel.c', 'plan.c', 'qemu.c')
microvm_backend_sources = [files('backend.c'), microvm_shared_sources]

microvm_needs = [confine, limits, dependency('threads')]
microvm = declare_dependency(
  link_with: static_library(
    'microvm',
    microvm_shared_sources,
    files('cache.c', 'image.c', 'initrd.c', 'jail.c', 'machine.c', 'relay.c', 'share.c'),
    files('disk/disk.c', 'disk/erofs.c', 'disk/fuse.c', 'disk/nbd.c', 'disk/volume.c'),
    dependencies: microvm_needs,
  ),
  dependencies: microvm_needs,
)

programs += {'hutch-vm': {'sources': files('main.c'), 'dependencies': microvm}}

units += {'microvm': [microvm]}
