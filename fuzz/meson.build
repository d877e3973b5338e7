# scripts/fuzz.sh builds and runs these, with Clang. Other builds only tell the linter about them.
below_routes = []
foreach name : [
  'admission_enter',
  'await_box_end',
  'box_end',
  'context_create',
  'health_doubt',
  'health_refresh',
  'limiter_info',
  'log_event',
  'ports_open',
  'sandbox_check_running',
  'sandbox_cwd',
  'sandbox_id',
  'sandbox_isolation',
  'sandbox_network',
  'sandbox_open',
  'sandbox_pause',
  'sandbox_policy',
  'sandbox_resume',
  'sandbox_set_network',
  'sandbox_set_rules',
  'sandbox_state',
  'sandbox_unwatch',
  'sandbox_usage',
  'sandbox_watch',
  'service_audit_refusal',
  'session_new',
  'transition_check',
  'usage_history_read',
]
  below_routes += '-Wl,--wrap=' + name
endforeach

link_wraps = '-Wl,--wrap=receive_with_fds,--wrap=send_with_fds'

fuzzers = {
  'audit': audit,
  'disk': [microvm, declare_dependency(link_args: '-Wl,--wrap=read_exactly,--wrap=write_all')],
  'dns': guest,
  'dockerfile': dockerfile,
  'frames': wire,
  'from_proxy': [
    egress,
    declare_dependency(link_args: [link_wraps, '-Wl,--wrap=helper_path,--wrap=spawn,--wrap=kill,--wrap=waitpid']),
  ],
  'hello': proxy,
  'hosts': policy,
  'http': http,
  'layer': image_parsers,
  'mask': proxy,
  'multipart': e2b_parsers,
  'cache_entry': packages,
  'policy': [policy, declare_dependency(link_args: '-Wl,--wrap=read_file')],
  'routes': [server, declare_dependency(link_args: below_routes)],
  'seccomp': profile_compiler,
  'shell': policy,
  'snapshot': snapshots,
  'text': base,
  'to_proxy': [
    proxy,
    declare_dependency(link_args: [link_wraps, '-Wl,--wrap=connect,--wrap=lookup_start,--wrap=event_base_once']),
  ],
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
