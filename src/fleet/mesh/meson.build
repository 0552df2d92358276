mesh_lib = static_library('mesh', 'contacts.c', 'crossing.c', 'incoming.c', 'outgoing.c',
  include_directories: src, dependencies: headers_only)
later_libs += mesh_lib
