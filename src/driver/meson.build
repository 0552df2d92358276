driver_lib = static_library('driver',
  run_command('find', '.', '-name', '*.c', check: true).stdout().split(),
  include_directories: src, dependencies: headers_only)
