snapshots_needs = [audit, limits, store_workers]
snapshots = declare_dependency(
  link_with: static_library(
    'snapshots',
    files('catalog.c', 'exchange.c', 'ordered.c', 'owners.c', 'reader.c', 'stack.c', 'transfer.c', 'writer.c'),
    dependencies: snapshots_needs,
  ),
  dependencies: snapshots_needs,
)
