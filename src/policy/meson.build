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
  'shell/patterns.c',
  'policy.c',
  'preset.c',
  'shell/shell.c',
  'shell/word.c',
  'shell/wrappers.c',
)

policy_sources += [
  files(
    'field_network.c',
    'net/address.c',
    'net/credentials.c',
    'net/decide.c',
    'net/host.c',
    'net/narrow.c',
    'net/path.c',
    'net/rules.c',
    'net/network.c',
  ),
  embed.process('field_network.json'),
]

policy = declare_dependency(
  link_with: static_library('policy', policy_sources, dependencies: base),
  dependencies: base,
)

units += {'commands': [policy], 'narrow': [policy]}
units += {'matching': [policy]}

proxy_messages = declare_dependency(
  link_with: static_library('proxy_messages', 'net/proxy_messages.c', dependencies: [policy, proxy_link]),
  dependencies: [policy, proxy_link],
)
