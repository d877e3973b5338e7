project(
  'hutch',
  'c',
  version: '0.1.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu17', 'buildtype=release', 'optimization=2', 'warning_level=2', 'werror=true', 'b_pie=true'],
)

cc = meson.get_compiler('c')
sanitized = get_option('b_sanitize') != 'none'

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DHUTCH_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-fstack-protector-strong',
    '-fstack-clash-protection',
    '-ffunction-sections',
    '-fdata-sections',
    '-Wformat=2',
    '-Wimplicit-fallthrough',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wundef',
    '-Wvla',
    '-Wwrite-strings',
    '-Wno-missing-field-initializers',
    '-Wno-unused-parameter',
  ),
  language: 'c',
)
if get_option('optimization') != '0' and not sanitized
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', '-Wl,--gc-sections', language: 'c')

inc = include_directories('src')
static = get_option('static_libraries')
libevent = dependency('libevent_core', version: '>= 2.1', static: static)
jansson = dependency('jansson', version: '>= 2.14', static: static)
libmd = dependency('libmd', static: static)
libm = cc.find_library('m')

# embed.process('x.py') makes x.py.inc: the file's bytes, for an array initialiser.
embed = generator(
  find_program('scripts/embed.sh'),
  output: '@PLAINNAME@.inc',
  arguments: ['@INPUT@', '@OUTPUT@'],
)

# Each folder uses only those before it. A folder adds to `programs` (name: the arguments of
# executable()) and to `units` (the NAME of tests/unit/NAME_test.c: its dependencies). Programs are
# defined here so that they sit side by side in the build folder, where they look for each other.
programs = {}
units = {}

subdir('src/base')
subdir('src/wire')
subdir('src/http')
subdir('src/policy')
subdir('src/audit')
subdir('src/confine')
subdir('src/store')
subdir('src/limits')
subdir('src/system')
subdir('src/language')
subdir('src/guest')
subdir('src/backend')
subdir('src/egress')
subdir('src/sandbox')
subdir('src/run')
subdir('src/packages')
subdir('src/builder')
subdir('src/changes')
subdir('src/snapshots')
subdir('src/pool')
subdir('src/verify')
subdir('src/proxy')
subdir('src/server/e2b')
subdir('src/server')
subdir('src/cli')

# A wheel's data folder is the environment's prefix, so this is ../libexec from bin either way.
helper_dir = (get_option('wheel') ? get_option('datadir') / 'libexec' : get_option('libexecdir')) / 'hutch'

foreach name, arguments : programs
  executable(
    name,
    kwargs: arguments,
    install: true,
    install_dir: name == 'hutch' ? get_option('bindir') : helper_dir,
  )
endforeach

if get_option('wheel')
  python = import('python').find_installation(pure: false)
  install_subdir('sdk/python/hutch', install_dir: python.get_install_dir(), exclude_directories: ['__pycache__', '_providers/__pycache__'])
endif

if get_option('tests')
  subdir('tests/unit')
  subdir('fuzz')
  subdir('tests/verify')
endif
