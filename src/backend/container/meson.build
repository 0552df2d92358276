programs += {
  'cordon-driver-container': {
    'sources': files(
      'binds.c',
      'container.c',
      'delegation.c',
      'engine.c',
      'engine_find.c',
      'image.c',
      'main.c',
      'options.c',
      'shares.c',
      'usage.c',
    ),
    'link_with': backend_libs,
    'dependencies': [backend_deps, libarchive],
  },
}
