bridge_lib = static_library('bridge',
  'channel.c',
  'hearsay.c',
  'mounts.c',
  'mux.c',
  'order.c',
  'packet.c',
  'pipes.c',
  'start.c',
  include_directories: src, dependencies: headers_only)
later_libs += bridge_lib

# Not the whole library, which brings shared ones with it.
sockets = proxy_lib.extract_objects('listener.c', 'socket.c')

# libevent names these, which a static program cannot have. Nothing here leads it to call one.
no_lookups = []
foreach name : sanitized ? [] : ['getaddrinfo', 'getprotobynumber', 'getservbyname']
  no_lookups += '-Wl,--wrap=@0@,--defsym=__wrap_@0@=abort'.format(name)
endforeach

programs += {
  'cordon-bridge': {
    'sources': files('host/confine.c', 'host/loopback.c', 'host/main.c', 'host/processes.c'),
    'link_with': [bridge_lib, sandbox_lib, base_lib],
    'objects': sockets,
    'dependencies': [jansson, libevent],
  },
  'cordon-outpost': {
    'sources': files('outpost/building.c', 'outpost/main.c', 'outpost/relay.c',
      'outpost/resolver.c', 'outpost/streams.c', '../supervisor/pins.c'),
    'link_with': [bridge_lib, driver_lib, image_lib, sandbox_lib, policy_lib, base_lib],
    'objects': [sockets, tls_lib.extract_objects('bundles.c')],
    'dependencies': [
      static_jansson,
      dependency('libevent_core', static: not sanitized),
      dependency('libcrypto', static: not sanitized),
      dependency('yaml-0.1', static: not sanitized),
    ],
    'link_args': static_link + no_lookups,
  },
}
