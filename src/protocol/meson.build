protocol_lib = static_library('protocol',
  run_command('find', '.', '-name', '*.c', check: true).stdout().split(),
  include_directories: src, dependencies: [jansson, libcrypto])
