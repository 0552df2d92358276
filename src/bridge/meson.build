bridge_lib = static_library('bridge',
  'mounts.c',
  'order.c',
  'start.c',
  include_directories: src, dependencies: headers_only)
later_libs += bridge_lib
