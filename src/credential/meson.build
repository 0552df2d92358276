credential_lib = static_library('credential',
  run_command('find', '.', '-name', '*.c', check: true).stdout().split(),
  include_directories: src, link_with: [protocol_lib, http_lib, base_lib],
  dependencies: [jansson, libcrypto, zlib])
