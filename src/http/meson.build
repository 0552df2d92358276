http_lib = static_library('http',
  run_command('find', '.', '-name', '*.c', check: true).stdout().split(),
  include_directories: src)
