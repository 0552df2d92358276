proxy_lib = static_library('proxy',
  run_command('find', '.', '-name', '*.c', check: true).stdout().split(),
  include_directories: src,
  link_with: [record_lib, identity_lib, inbound_lib, tls_lib, credential_lib, protocol_lib, http_lib, policy_lib, base_lib],
  dependencies: [jansson, libevent, libssl, libcrypto, cares, nghttp2])
