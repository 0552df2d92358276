# Headers only: a program links the libraries of the parts that it calls, and init calls none.
policy_lib = static_library('policy',
  run_command('find', '.', '-name', '*.c', check: true).stdout().split(),
  include_directories: src,
  dependencies: [
    headers_only,
    libcrypto.partial_dependency(compile_args: true, includes: true),
    libyaml.partial_dependency(compile_args: true, includes: true),
  ])
