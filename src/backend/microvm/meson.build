programs += {
  'cordon-driver-microvm': {
    'sources': files(
      'boot.c', 'console.c', 'file_server.c', 'jail.c', 'machine.c', 'main.c', 'qemu.c',
      'warden.c'),
    'link_with': backend_libs,
    'dependencies': [backend_deps, libarchive],
  },
  'cordon-guest': {
    'sources': files('guest.c'),
    'link_with': [sandbox_lib, base_lib],
    'link_args': static_link,
  },
}
