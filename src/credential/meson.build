credential_lib = static_library('credential',
  'decompress.c', 'encode.c', 'keyring.c', 'patterns.c', 'placeholder.c', 'redact.c', 'reply.c',
  'request.c', 'scrub.c', 'sigv4.c', 'sigv4_plan.c', 'swap.c',
  include_directories: src, link_with: [protocol_lib, http_lib, base_lib],
  dependencies: [jansson, libcrypto, zlib])
