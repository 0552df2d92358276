node_sources += console_source
node_sources += files(
  'doctor.c',
  'events.c',
  'journal.c',
  'loopback.c',
  'metrics.c',
  'query.c',
  'routes.c',
  'search.c',
  'session.c',
  'tally.c',
  'trail.c',
)
