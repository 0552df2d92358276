mesh_sources = files('contacts.c', 'crossing.c', 'incoming.c', 'outgoing.c')
