packages_sources = files(
  'apt_sources.c',
  'cache.c',
  'cache_writer.c',
  'install.c',
  'network.c',
  'packages.c',
  'place.c',
  'requirements.c',
)
packages_sources += embed.process('installers/install_with_npm.cjs', 'installers/install_with_pip.py')

packages_needs = [run]
packages = declare_dependency(
  link_with: static_library('packages', packages_sources, dependencies: packages_needs),
  dependencies: packages_needs,
)
units += {'cache_entry': [packages]}
