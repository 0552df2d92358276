unpack_sources = files(
  'changeset.c',
  'confined.c',
  'main.c',
  'manifest.c',
  'mount_points.c',
  'stream.c',
)
