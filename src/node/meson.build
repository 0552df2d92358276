compile_sources = files(
  'caller.c',
  'compile.c',
  'gitrepo.c',
  'gitsettings.c',
  'grants.c',
  'protect.c',
  'resolve.c',
  'settings.c',
  'toolchain.c',
)

node_sources = files(
  'api.c',
  'box.c',
  'box_files.c',
  'daemon.c',
  'launch.c',
  'main.c',
  'pool.c',
  'request.c',
  'server.c',
  'store.c',
  'tail.c',
)
