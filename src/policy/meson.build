# Headers only: a program links the libraries of the parts that it calls, and init calls none.
policy_lib = static_library('policy',
  'address.c',
  'gitconfig.c',
  'gitconfig_inert.c',
  'glob.c',
  'host.c',
  'network.c',
  'policy.c',
  include_directories: src,
  dependencies: [
    headers_only,
    libcrypto.partial_dependency(compile_args: true, includes: true),
    libyaml.partial_dependency(compile_args: true, includes: true),
  ])
