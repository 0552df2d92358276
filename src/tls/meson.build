tls_lib = static_library('tls',
  'authority.c',
  'cache.c',
  'certificate.c',
  'pem.c',
  'roots.c',
  'tls.c',
  include_directories: src,
  dependencies: libssl.partial_dependency(compile_args: true, includes: true))
