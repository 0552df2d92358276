text = fs.read('tools.json').replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n')

# What does no I/O is a library too, for its tests.
dialogue_sources = files('dialogue.c', 'excerpt.c', 'schema.c') + [
  configure_file(input: 'schema_text.c.in', output: 'schema_text.c', configuration: {'text': text}),
]
later_libs += static_library('mcp', dialogue_sources,
  include_directories: src, dependencies: headers_only)

# Part of `cordon` itself, which is static, so that one file is all that a sandbox must be lent.
cli_sources += dialogue_sources + files(
  'access.c',
  'asks.c',
  'commands.c',
  'process.c',
  'sandboxes.c',
  'server.c',
  'tools.c',
  'transfer.c',
)
