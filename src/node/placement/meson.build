node_sources += files(
  'admission.c',
  'capabilities.c',
  'consult.c',
  'conversation.c',
  'local.c',
  'opening.c',
  'placement.c',
  'reconcile.c',
  'remote.c',
  'roster.c',
  'routes.c',
  'trial.c',
)
