node_sources += files(
  'derive.c',
  'narrow.c',
  'routes.c',
  'sessions.c',
  'trail.c',
  'wards.c',
)
