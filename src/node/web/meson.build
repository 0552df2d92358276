text = fs.read('../../../docs/openapi.yaml').replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n')

node_sources += console_source
node_sources += configure_file(input: 'openapi_text.c.in', output: 'openapi_text.c',
  configuration: {'text': text})
node_sources += files(
  'doctor.c',
  'events.c',
  'journal.c',
  'loopback.c',
  'metrics.c',
  'openapi.c',
  'query.c',
  'routes.c',
  'search.c',
  'session.c',
  'tally.c',
  'trail.c',
)
