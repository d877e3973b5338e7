openssl = dependency('openssl', version: '>= 3.0')
libevent_openssl = cc.find_library('event_openssl', static: static)
proxy_args = sanitized ? ['-DHUTCH_SANITIZED'] : []

make_proxy_filter = executable(
  'make-proxy-filter',
  'make_filter.c',
  c_args: proxy_args,
  dependencies: filter_compiler,
)
proxy_filter_inc = custom_target(output: 'proxy_filter.inc', command: make_proxy_filter, capture: true)

proxy_needs = [confine, http, policy, proxy_messages, openssl, libevent_openssl, dependency('threads'), libm]
proxy = declare_dependency(
  link_with: static_library(
    'proxy',
    files(
      'confine.c',
      'connection.c',
      'core/authority.c',
      'core/dial.c',
      'core/resolve.c',
      'core/session.c',
      'core/tls.c',
      'forward.c',
      'mask.c',
      'request.c',
      'route.c',
      'serve.c',
      'sniff.c',
      'splice.c',
      'vault/call.c',
      'vault/renewal.c',
      'vault/vault.c',
    ),
    proxy_filter_inc,
    c_args: proxy_args,
    dependencies: proxy_needs,
  ),
  dependencies: proxy_needs,
)

programs += {'hutch-proxy': {'sources': files('main.c'), 'dependencies': proxy}}
units += {'proxy': [proxy]}
