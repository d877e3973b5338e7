policy_sources = files(
  'audience.c',
  'commands.c',
  'field.c',
  'fields/devices.c',
  'fields/groups.c',
  'fields/hide.c',
  'fields/isolation.c',
  'fields/mounts.c',
  'fields/network.c',
  'fields/numbers.c',
  'fields/preload.c',
  'fields/process.c',
  'fields/project.c',
  'fields/publish.c',
  'fields/root.c',
  'fields/seccomp.c',
  'fields/storage.c',
  'fields/table.c',
  'flags.c',
  'groups.c',
  'mounts.c',
  'narrow.c',
  'policy.c',
  'preset.c',
  'net/address.c',
  'net/credentials.c',
  'net/decide.c',
  'net/host.c',
  'net/narrow.c',
  'net/network.c',
  'net/path.c',
  'net/rules.c',
  'shell/check.c',
  'shell/patterns.c',
  'shell/shell.c',
  'shell/word.c',
  'shell/wrappers.c',
) + [embed.process('fields/network.json')]

policy = declare_dependency(
  link_with: static_library('policy', policy_sources, dependencies: base),
  dependencies: base,
)

units += {'commands': [policy], 'matching': [policy], 'narrow': [policy], 'network': [policy]}

proxy_messages = declare_dependency(
  link_with: static_library('proxy_messages', 'net/proxy_messages.c', dependencies: [policy, proxy_link]),
  dependencies: [policy, proxy_link],
)
