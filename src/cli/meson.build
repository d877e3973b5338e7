programs += {
  'hutch': {
    'sources': files(
      'audit.c',
      'doctor/doctor.c',
      'doctor/probes.c',
      'doctor/trials.c',
      'image.c',
      'main.c',
      'common/outdir.c',
      'policy.c',
      'policy_check.c',
      'run/console.c',
      'run/early_exit.c',
      'run/inputs.c',
      'run/printer.c',
      'run/run.c',
      'run/shortcut.c',
      'common/subcommand.c',
      'common/tree.c',
      'verify.c',
    ) + [embed.process('../../deploy/apparmor/hutch')],
    'dependencies': [packages, verify],
  },
}

programs += {
  'hutchd': {
    'sources': files(
      'hutchd.c',
      'common/outdir.c',
      'sandbox/copy.c',
      'sandbox/exec.c',
      'sandbox/manage.c',
      'sandbox/remote.c',
      'common/subcommand.c',
      'common/tree.c',
    ),
    'dependencies': server,
  },
}
