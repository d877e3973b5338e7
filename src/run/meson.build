run_sources = files(
  'audit.c',
  'cache.c',
  'cell.c',
  'code.c',
  'collect.c',
  'session/context.c',
  'diagnosis.c',
  'driver.c',
  'session/engine.c',
  'executor.c',
  'plan/git.c',
  'plan/hide.c',
  'plan/mounts.c',
  'plan/planner.c',
  'plan/repository.c',
  'plan/root.c',
  'plan/view.c',
  'plan/writable_root.c',
  'request.c',
  'result.c',
  'run.c',
  'session/session.c',
  'state.c',
  'steps.c',
  'streams.c',
  'symptoms.c',
)

run_needs = [language, sandbox]
run = declare_dependency(
  link_with: static_library('run', run_sources, dependencies: run_needs),
  dependencies: run_needs,
)
