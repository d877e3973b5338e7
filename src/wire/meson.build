wire_sources = files('boot.c', 'layout.c', 'messages.c', 'mux.c', 'pump.c', 'tree.c')

wire = declare_dependency(
  link_with: static_library('wire', wire_sources, dependencies: base),
  dependencies: base,
)

# Apart from the rest, since hutch-init has no libevent.
proxy_link = declare_dependency(
  link_with: static_library('proxy_link', 'proxy_link.c', dependencies: [base, libevent]),
  dependencies: [base, libevent],
)
loop_pump = declare_dependency(
  link_with: static_library('loop_pump', 'loop_pump.c', dependencies: [wire, libevent]),
  dependencies: [wire, libevent],
)
