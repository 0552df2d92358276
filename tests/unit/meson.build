test('archive', executable('test_archive', 'test_archive.c',
  include_directories: src, link_with: base_lib, dependencies: cmocka))
