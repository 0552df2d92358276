supervisor_sources = files(
  'confine.c',
  'control.c',
  'inside.c',
  'main.c',
  'output_log.c',
  'pins.c',
  'session.c',
  'supervisor.c',
  'trust.c',
)
