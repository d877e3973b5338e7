policy_sources = files(
  'commands.c',
  'field.c',
  'field_commands.c',
  'field_isolation.c',
  'field_mounts.c',
  'field_numbers.c',
  'field_process.c',
  'field_seccomp.c',
  'fields.c',
  'flags.c',
  'mounts.c',
  'narrow.c',
  'patterns.c',
  'policy.c',
  'shell.c',
  'shell_word.c',
  'wrappers.c',
)

policy_sources += [
  files(
    'field_network.c',
    'net_address.c',
    'net_credentials.c',
    'net_decide.c',
    'net_host.c',
    'net_narrow.c',
    'net_path.c',
    'net_rules.c',
    'network.c',
  ),
  embed.process('field_network.json'),
]

policy = declare_dependency(
  link_with: static_library('policy', policy_sources, dependencies: base),
  dependencies: base,
)

units += {'commands': [policy], 'narrow': [policy]}
units += {'matching': [policy]}
