programs += {
  'cordon-driver-kubernetes': {
    'sources': files(
      'api.c',
      'kubeconfig.c',
      'main.c',
      'manifest.c',
      'object.c',
      'options.c',
      'plugin.c',
      'pod.c',
      'relay.c',
      'status.c',
      'survey.c',
      'upgrade.c',
      'watch.c',
    ),
    'link_with': [backend_libs, credential_lib, http_lib],
    'dependencies': [backend_deps, dependency('libcurl', version: '>= 7.77')],
  },
}
