changes_needs = [packages, store_workers]
changes = declare_dependency(
  link_with: static_library(
    'changes',
    files(
      'actions.c',
      'apply.c',
      'files.c',
      'git.c',
      'guard.c',
      'history.c',
      'manifest.c',
      'objects.c',
      'ordered.c',
      'patch.c',
      'place.c',
      'review.c',
      'scan.c',
      'summary.c',
      'tracking.c',
      'view.c',
    ),
    dependencies: changes_needs,
  ),
  dependencies: changes_needs,
)
