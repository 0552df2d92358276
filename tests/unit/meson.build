# Each is test_NAME.c.
plain = [
  'admission', 'archive', 'audit', 'child', 'command', 'compile', 'credential_reply',
  'credential_request', 'dns', 'egress', 'gitconfig', 'guard', 'http', 'image_reference', 'judge',
  'layer', 'layer_properties', 'limits', 'matchers', 'network', 'objects', 'order', 'pattern',
  'publish', 'revise', 'rulings', 'screen', 'sessions', 'shell', 'tls', 'toolconfig', 'trust',
]

# Each of these is also linked with its fuzzer, to run that on seeded inputs.
seeded = [
  'a2a', 'classify', 'conditions', 'export', 'graphql', 'hook', 'identity', 'json_scan', 'link',
  'lists', 'mcp', 'mesh', 'quantity', 'sniff', 'sse', 'stream', 'target', 'tty', 'websocket',
]

shared = meson.project_source_root() / '../shared'
extras = {
  'audit': {'args': [shared / 'tools/ocsf-check']},
  'a2a': {'args': [shared / 'reference/captures.jsonl']},
  'classify': {'args': [shared / 'reference/captures.jsonl']},
  'dns': {'dependencies': [cc.find_library('resolv')]},
  'egress': {'sources': ['net_rig.c']},
  'link': {'sources': ['../../src/supervisor/output_log.c']},
  'publish': {'sources': ['net_rig.c']},
  'quantity': {'sources': ['../../src/backend/kubernetes/object.c']},
  'trust': {'sources': ['../../src/supervisor/pins.c']},
}

foreach name : plain + seeded
  extra = extras.get(name, {})
  test(name, executable('test_' + name, 'test_@0@.c'.format(name), extra.get('sources', []),
    name in seeded ? '../fuzz/fuzz_@0@.c'.format(name) : [],
    include_directories: src, c_args: name in seeded ? '-Wno-missing-prototypes' : [],
    link_with: all_libs, dependencies: [cmocka, all_deps, extra.get('dependencies', [])]),
    args: extra.get('args', []))
endforeach
