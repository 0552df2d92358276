driver_lib = static_library('driver',
  'idmap.c',
  'layout.c',
  'native.c',
  include_directories: src, dependencies: headers_only)
