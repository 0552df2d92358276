identity_lib = static_library('identity',
  'bundle.c',
  'id.c',
  'jwk.c',
  'jwt.c',
  'keys.c',
  'svid.c',
  'verify.c',
  include_directories: src, dependencies: headers_only)
