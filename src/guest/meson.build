guest_sources = files(
  'adopt.c',
  'affinity.c',
  'core/account.c',
  'core/applied.c',
  'core/freeze.c',
  'core/loop.c',
  'core/uplink.c',
  'exec.c',
  'files/changes.c',
  'files/draft.c',
  'files/files.c',
  'files/labels.c',
  'files/listing.c',
  'files/load.c',
  'files/move.c',
  'files/save.c',
  'files/transfer.c',
  'gvisor.c',
  'interrupt.c',
  'net/dns.c',
  'net/dns_message.c',
  'net/port_shift.c',
  'net/relay.c',
  'process.c',
  'refusals.c',
  'serve.c',
  'setup.c',
  'sysinfo.c',
  'tracing.c',
  'vm.c',
)

# Static, so that it runs in any root. ASan cannot be linked statically; UBSan's traps can.
static_args = sanitized ? ['-fno-sanitize=all', '-fsanitize=undefined', '-fsanitize-undefined-trap-on-error'] : []

static_program = {
  'include_directories': inc,
  'override_options': ['b_sanitize=none', 'b_pie=false'],
  'c_args': ['-fPIE', static_args],
  'link_args': ['-static-pie'],
}

init_sources = [files('main.c'), guest_sources, confine_sources, wire_sources, base_sources]
programs += {'hutch-init': static_program + {'sources': init_sources}}

# These two run inside sandboxes, where ASan's runtime has no place.
programs += {
  'hutch-wasm': {
    'sources': [files('shims/wasm_runner.c'), base_sources],
    'include_directories': inc,
    'override_options': ['b_sanitize=none'],
  },
}
gvisor_shim = shared_module(
  'gvisor_shim',
  'shims/gvisor_shim.c',
  name_prefix: '',
  c_args: '-fno-stack-protector',
  link_args: ['-nostdlib', '-s', '-Wl,-z,noseparate-code'],
  override_options: ['b_sanitize=none'],
)

# A template interpreter loads this. It is embedded in the programs that keep pools.
fork_library = shared_module(
  'fork',
  'shims/fork_library.c',
  confine_sources,
  wire_sources,
  base_sources,
  include_directories: inc,
  gnu_symbol_visibility: 'hidden',
  override_options: ['b_sanitize=none'],
  c_args: static_args,
  link_args: ['-s', '-Wl,--no-undefined'],
)
fork_library_inc = custom_target(
  input: fork_library,
  output: 'fork_library.inc',
  command: [find_program('../../scripts/embed.sh'), '@INPUT@', '@OUTPUT@'],
)
gvisor_shim_inc = custom_target(
  input: gvisor_shim,
  output: 'gvisor_shim.so.inc',
  command: [find_program('../../scripts/embed.sh'), '@INPUT@', '@OUTPUT@'],
)

# A saved interpreter's two halves. They have no C library, so that they work in any root.
freestanding = {
  'include_directories': inc,
  'override_options': ['b_sanitize=none', 'b_pie=false'],
  'gnu_symbol_visibility': 'hidden',
  'c_args': ['-fPIC', '-ffreestanding', '-fno-stack-protector', '-fno-sanitize=all', '-U_FORTIFY_SOURCE'] + cc.get_supported_arguments('-fcf-protection=none'),
}
bare_link_args = ['-nostdlib', '-s', '-fno-sanitize=all', '-Wl,--no-undefined', '-Wl,-z,noseparate-code']
memory_incs = []
foreach name, target : {
  'memory_save': shared_module('memory_save', 'memory/save.c', link_args: bare_link_args, kwargs: freestanding),
  'memory_restore': executable(
    'memory_restore',
    'memory/restore.c',
    # RESTORER_START in memory/image.h.
    link_args: bare_link_args + ['-static', '-Wl,-Ttext-segment=0x200000000000'],
    kwargs: freestanding,
  ),
}
  memory_incs += custom_target(
    input: target,
    output: name + '.inc',
    command: [find_program('../../scripts/embed.sh'), '@INPUT@', '@OUTPUT@'],
  )
endforeach

guest = declare_dependency(
  link_with: static_library('guest', guest_sources, dependencies: confine, build_by_default: false),
  dependencies: confine,
)

units += {'affinity': [guest], 'dns': [guest]}
