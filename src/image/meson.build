image_lib = static_library('image',
  'answer.c',
  'reference.c',
  'root.c',
  'skopeo.c',
  'store.c',
  include_directories: src, dependencies: headers_only)
