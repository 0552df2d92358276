# A supervisor that runs in the place: cordon-envoy and cordon-station.
fleet_lib = static_library('fleet',
  'carrier.c',
  'hearsay.c',
  'mirror_copy.c',
  'mirror_source.c',
  include_directories: src, dependencies: headers_only)
later_libs += fleet_lib

subdir('mesh')

programs += {
  'cordon-envoy': {
    'sources': files('envoy/confine.c', 'envoy/doors.c', 'envoy/main.c', 'envoy/relay.c',
      'envoy/shipping.c'),
    'link_with': [fleet_lib, bridge_lib, sandbox_lib, base_lib],
    'objects': [sockets, record_lib.extract_objects('setup_state.c')],
    'dependencies': [jansson, libevent],
  },
  'cordon-station': {
    'sources': files('station/cargo.c', 'station/main.c', 'station/supervision.c',
      'station/visit.c'),
    'link_with': [fleet_lib, mesh_lib, bridge_lib, driver_lib, image_lib, sandbox_lib, proxy_lib,
      base_lib],
    'dependencies': [jansson, libevent, libssl, libcrypto, libyaml],
  },
}
