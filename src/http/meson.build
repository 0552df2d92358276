http_lib = static_library('http',
  'body.c',
  'chunked.c',
  'head.c',
  'message.c',
  'target.c',
  'websocket.c',
  include_directories: src)
