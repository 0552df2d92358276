probe_sources = files(
  'attempt.c',
  'attempt_files.c',
  'attempt_network.c',
  'attempt_process.c',
  'main.c',
  'probes.c',
  'stage.c',
  'suite.c',
  'trial.c',
  'witness.c',
)
