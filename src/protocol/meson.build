protocol_lib = static_library('protocol',
  'target.c',
  include_directories: src, dependencies: [jansson, libcrypto])
