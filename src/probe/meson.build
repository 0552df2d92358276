probe_sources = files(
  'attempt.c',
  'attempt_files.c',
  'attempt_network.c',
  'attempt_process.c',
  'attempt_secret.c',
  'main.c',
  'probes.c',
  'service.c',
  'stage.c',
  'suite.c',
  'trial.c',
  'witness.c',
)
