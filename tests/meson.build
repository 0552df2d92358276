cmocka = dependency('cmocka', required: false)
if cmocka.found()
  subdir('unit')
endif
subdir('fuzz')

executable('read_samples', 'interop/read_samples.c',
  include_directories: src, link_with: [protocol_lib, http_lib, base_lib], dependencies: jansson)
