# A supervisor that runs in the place: cordon-envoy and cordon-station.
fleet_lib = static_library('fleet',
  'carrier.c',
  'hearsay.c',
  'mirror_copy.c',
  'mirror_source.c',
  include_directories: src, dependencies: headers_only)
later_libs += fleet_lib
