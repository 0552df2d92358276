inbound_lib = static_library('inbound',
  run_command('find', '.', '-name', '*.c', check: true).stdout().split(),
  include_directories: src, dependencies: headers_only)
