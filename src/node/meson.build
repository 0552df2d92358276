compile_sources = files(
  'authorities.c',
  'caller.c',
  'compile.c',
  'gitrepo.c',
  'gitsettings.c',
  'grants.c',
  'protect.c',
  'resolve.c',
  'settings.c',
  'toolchain.c',
  'upstream.c',
)

node_sources = files(
  'api.c',
  'box.c',
  'box_files.c',
  'daemon.c',
  'explain.c',
  'launch.c',
  'main.c',
  'pool.c',
  'request.c',
  'server.c',
  'store.c',
  'tail.c',
)
