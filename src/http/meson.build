http_lib = static_library('http',
  'chunked.c',
  'head.c',
  'target.c',
  include_directories: src)
