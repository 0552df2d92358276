node_sources += files(
  'routes.c',
)
