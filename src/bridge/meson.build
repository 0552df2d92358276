bridge_lib = static_library('bridge',
  'changes.c',
  'channel.c',
  'hearsay.c',
  'mounts.c',
  'mux.c',
  'order.c',
  'packet.c',
  'pipes.c',
  'porter.c',
  'start.c',
  include_directories: src, dependencies: headers_only)
later_libs += bridge_lib

# Not the whole libraries, which bring shared ones with them.
sockets = proxy_lib.extract_objects('listener.c', 'socket.c')
bundles = tls_lib.extract_objects('bundles.c')

# libevent names these, which a static program cannot have. Nothing here leads it to call one.
no_lookups = []
foreach name : sanitized ? [] : ['getaddrinfo', 'getprotobynumber', 'getservbyname']
  no_lookups += '-Wl,--wrap=@0@,--defsym=__wrap_@0@=abort'.format(name)
endforeach

programs += {
  'cordon-bridge': {
    'sources': files('host/confine.c', 'host/loopback.c', 'host/main.c', 'host/processes.c',
      'host/shipping.c'),
    'link_with': [bridge_lib, sandbox_lib, base_lib],
    'objects': sockets,
    'dependencies': [jansson, libevent],
  },
  'cordon-porter': {
    'sources': files('host/porter_main.c'),
    'link_with': [bridge_lib, driver_lib, image_lib, sandbox_lib, policy_lib, base_lib],
    'objects': bundles,
    'dependencies': [jansson, libcrypto, libyaml],
  },
  'cordon-outpost': {
    'sources': files('outpost/building.c', 'outpost/copy.c', 'outpost/main.c', 'outpost/relay.c',
      'outpost/resolver.c', 'outpost/shipping.c', 'outpost/streams.c', '../supervisor/pins.c'),
    'link_with': [bridge_lib, driver_lib, image_lib, sandbox_lib, policy_lib, base_lib],
    'objects': [sockets, bundles],
    'dependencies': [
      static_jansson,
      dependency('libevent_core', static: not sanitized),
      dependency('libcrypto', static: not sanitized),
      dependency('yaml-0.1', static: not sanitized),
    ],
    'link_args': static_link + no_lookups,
  },
}
