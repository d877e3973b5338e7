programs += {
  'hutch': {
    'sources': files(
      'audit.c',
      'console.c',
      'doctor.c',
      'doctor_probes.c',
      'doctor_trials.c',
      'inputs.c',
      'image.c',
      'janitor.c',
      'main.c',
      'outdir.c',
      'policy.c',
      'policy_check.c',
      'printer.c',
      'run.c',
      'shortcut.c',
      'subcommand.c',
      'tree.c',
      'verify.c',
    ) + [embed.process('../../deploy/apparmor/hutch')],
    'dependencies': [engine, verify],
  },
}

programs += {
  'hutchd': {
    'sources': files(
      'hutchd.c',
      'outdir.c',
      'sandbox/copy.c',
      'sandbox/exec.c',
      'sandbox/manage.c',
      'sandbox/remote.c',
      'subcommand.c',
      'tree.c',
    ),
    'dependencies': server,
  },
}
