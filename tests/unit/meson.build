# Each is test_NAME.c. One that includes parser_samples.h is linked with its fuzzer, to run it
# on seeded inputs.
shared = meson.project_source_root() / '../shared'
extras = {
  'audit': {'args': [shared / 'tools/ocsf-check']},
  'a2a': {'args': [shared / 'reference/captures.jsonl']},
  'classify': {'args': [shared / 'reference/captures.jsonl']},
  'dns': {'dependencies': [cc.find_library('resolv')]},
  'egress': {'sources': ['net_rig.c']},
  'publish': {'sources': ['net_rig.c']},
  'trust': {'sources': ['../../src/supervisor/pins.c']},
}
foreach file : run_command('sh', '-c', 'ls test_*.c', check: true).stdout().split()
  name = file.substring(5, -2)
  extra = extras.get(name, {})
  fuzzer = '../fuzz/fuzz_@0@.c'.format(name)
  seeded = fs.read(file).contains('parser_samples.h') and fs.exists(fuzzer)
  test(name, executable('test_' + name, file, extra.get('sources', []), seeded ? fuzzer : [],
    include_directories: src, c_args: seeded ? '-Wno-missing-prototypes' : [],
    link_with: all_libs, dependencies: [cmocka, all_deps, extra.get('dependencies', [])]),
    args: extra.get('args', []))
endforeach
