llhttp = dependency('libllhttp', required: false)
if not llhttp.found() and cc.has_header('llhttp.h')
  llhttp = cc.find_library('llhttp', required: false)
endif
if not llhttp.found()
  # Debian 12 has no library, but node-llhttp holds the sources. Before version 9, being strict is
  # a choice made when compiling.
  llhttp_dir = '/usr/share/llhttp'
  if not import('fs').exists(llhttp_dir / 'llhttp.c')
    error('llhttp is missing: install libllhttp-dev, or node-llhttp where there is none')
  endif
  llhttp_include = include_directories('/usr/share/include/llhttp', is_system: true)
  llhttp = declare_dependency(
    link_with: static_library(
      'llhttp',
      [llhttp_dir / 'api.c', llhttp_dir / 'http.c', llhttp_dir / 'llhttp.c'],
      c_args: ['-DLLHTTP_STRICT_MODE=1', '-w'],
      include_directories: llhttp_include,
    ),
    include_directories: llhttp_include,
  )
endif

http = declare_dependency(
  link_with: static_library(
    'http',
    files('conn.c', 'head.c', 'parser.c', 'repair.c', 'send.c', 'url.c'),
    dependencies: [base, libevent, llhttp],
  ),
  dependencies: [base, libevent],
)
units += {'http': [http]}
