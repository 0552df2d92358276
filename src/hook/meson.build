hook_lib = static_library('hook', 'dialect.c', include_directories: src, dependencies: headers_only)
gate_sources = files('main.c')
