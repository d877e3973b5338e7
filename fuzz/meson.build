# scripts/fuzz.sh builds and runs these, with Clang. Other builds only tell the linter about them.
fuzzers = {
  'audit': audit,
  'disk': [microvm, declare_dependency(link_args: '-Wl,--wrap=read_exactly,--wrap=write_all')],
  'dns': guest,
  'frames': wire,
  'hello': proxy,
  'hosts': policy,
  'http': http,
  'layer': image_parsers,
  'mask': proxy,
  'multipart': e2b_parsers,
  'parcel': engine,
  'policy': [policy, declare_dependency(link_args: '-Wl,--wrap=read_file')],
  'seccomp': profile_compiler,
  'shell': policy,
  'text': base,
}

foreach name, needs : fuzzers
  executable(
    name + '_fuzz',
    name + '_fuzz.c',
    'scratch.c',
    dependencies: needs,
    link_args: '-fsanitize=fuzzer',
    build_by_default: false,
  )
endforeach
