system = declare_dependency(
  link_with: static_library(
    'system',
    files('certs.c', 'copy.c', 'dpkg.c', 'etc.c', 'folders.c', 'survey.c', 'system.c'),
    dependencies: [image, worker],
  ),
  dependencies: [image, worker],
)
