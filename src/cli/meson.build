programs += {
  'hutch': {
    'sources': files(
      'audit.c',
      'helpers.c',
      'main.c',
      'policy.c',
      'policy_check.c',
      'verify.c',
      'common/outdir.c',
      'common/subcommand.c',
      'common/tree.c',
      'doctor/doctor.c',
      'doctor/probes.c',
      'doctor/trials.c',
      'run/ask.c',
      'run/console.c',
      'run/early_exit.c',
      'run/inputs.c',
      'run/printer.c',
      'run/review.c',
      'run/run.c',
      'run/shortcut.c',
    ) + [embed.process('../../deploy/apparmor/hutch')],
    'dependencies': [packages, pool, verify],
  },
}

programs += {
  'hutchd': {
    'sources': files(
      'hutchd.c',
      'common/outdir.c',
      'common/subcommand.c',
      'common/tree.c',
      'sandbox/attach.c',
      'sandbox/console.c',
      'sandbox/copy.c',
      'sandbox/events.c',
      'sandbox/exec.c',
      'sandbox/forward.c',
      'sandbox/manage.c',
      'sandbox/processes.c',
      'sandbox/remote.c',
      'sandbox/state.c',
    ),
    'dependencies': server,
  },
}

programs += {'hutch-build': {'sources': files('build.c', 'common/subcommand.c'), 'dependencies': builder}}

programs += {
  'hutch-changes': {'sources': files('changes/main.c', 'changes/offer.c', 'changes/print.c', 'common/subcommand.c'), 'dependencies': changes},
}

programs += {'hutch-snapshot': {'sources': files('snapshot.c', 'common/subcommand.c'), 'dependencies': snapshots}}
