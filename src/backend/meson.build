backend_lib = static_library('backend',
  'backend.c',
  'staging.c',
  include_directories: src, dependencies: headers_only)

# What every built-in driver links.
backend_libs = [backend_lib, driver_lib, sandbox_lib, policy_lib, base_lib]
backend_deps = [jansson, libcrypto, libyaml]

subdir('container')
subdir('microvm')
subdir('kubernetes')
