tls_lib = static_library('tls',
  run_command('find', '.', '-name', '*.c', check: true).stdout().split(),
  include_directories: src,
  dependencies: libssl.partial_dependency(compile_args: true, includes: true))
