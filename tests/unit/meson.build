test('archive', executable('test_archive', 'test_archive.c',
  include_directories: src, link_with: base_lib, dependencies: cmocka))

net_tests = {
  'audit': {'args': [meson.project_source_root() / '../shared/tools/ocsf-check']},
  'dns': {'dependencies': [cc.find_library('resolv')]},
  'egress': {'sources': ['net_rig.c']},
  'http': {},
  'publish': {'sources': ['net_rig.c']},
  'screen': {},
}
foreach name, extra : net_tests
  test(name, executable('test_' + name, 'test_@0@.c'.format(name), extra.get('sources', []),
    include_directories: src, link_with: [proxy_lib, http_lib, policy_lib, base_lib],
    dependencies: [cmocka, jansson, libevent, cares, extra.get('dependencies', [])]),
    args: extra.get('args', []))
endforeach

test('guard', executable('test_guard', 'test_guard.c',
  include_directories: src, link_with: [sandbox_lib, policy_lib, base_lib], dependencies: cmocka))

foreach name : ['gitconfig', 'layer', 'network', 'compile', 'toolconfig']
  test(name, executable('test_' + name, 'test_' + name + '.c',
    include_directories: src, link_with: [compile_lib, policy_lib, base_lib],
    dependencies: [cmocka, jansson, libcrypto, libyaml]))
endforeach

# Each of these runs its fuzzer's checks on seeded inputs.
foreach name : ['classify', 'graphql', 'json_scan', 'target', 'websocket']
  test(name, executable('test_' + name, 'test_@0@.c'.format(name), '../fuzz/fuzz_@0@.c'.format(name),
    include_directories: src, c_args: '-Wno-missing-prototypes',
    link_with: [protocol_lib, http_lib, policy_lib, base_lib], dependencies: [cmocka, jansson]),
    args: name == 'classify' ? [meson.project_source_root() / '../shared/reference/captures.jsonl'] : [])
endforeach

test('tls', executable('test_tls', 'test_tls.c',
  include_directories: src, link_with: [tls_lib, policy_lib, base_lib],
  dependencies: [cmocka, libssl, libcrypto]))

test('trust', executable('test_trust', 'test_trust.c',
  '../../src/supervisor/pins.c',
  include_directories: src, link_with: [compile_lib, proxy_lib, tls_lib, http_lib, policy_lib, base_lib],
  dependencies: [cmocka, jansson, libevent, libcrypto, libyaml]))

foreach name : ['pattern', 'matchers', 'judge']
  test(name, executable('test_' + name, 'test_' + name + '.c',
    include_directories: src, link_with: [protocol_lib, http_lib, policy_lib, base_lib],
    dependencies: [cmocka, jansson, libcrypto, libyaml]))
endforeach

foreach name : ['credential_reply', 'credential_request']
  test(name, executable('test_' + name, 'test_' + name + '.c',
    include_directories: src, link_with: credential_lib, dependencies: [cmocka, jansson, zlib]))
endforeach
