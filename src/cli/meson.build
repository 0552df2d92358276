cli_sources = files(run_command('find', '.', '-name', '*.c', check: true).stdout().split())
cli_sources += builtin_source  # for the names of agents and presets
