sandbox_lib = static_library('sandbox',
  run_command('find', '.', '-name', '*.c', check: true).stdout().split(),
  include_directories: src, dependencies: headers_only)
