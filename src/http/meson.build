http_lib = static_library('http',
  'head.c',
  include_directories: src)
