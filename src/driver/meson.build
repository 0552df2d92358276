driver_lib = static_library('driver',
  'gitindex.c',
  'idmap.c',
  'layout.c',
  'native.c',
  'stores.c',
  include_directories: src, dependencies: headers_only)
