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
