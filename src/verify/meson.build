programs += {
  'hutch-probe': static_program + {
    'sources': [
      files('probe_filesystem.c', 'probe_kernel.c', 'probe_main.c', 'probe_network.c', 'probe_root.c', 'probe_strain.c', 'probe_tracing.c'),
      base_sources,
    ],
  },
}

verify = declare_dependency(
  link_with: static_library('verify', files('canaries.c', 'checks.c', 'trial.c'), dependencies: run),
  dependencies: run,
)
