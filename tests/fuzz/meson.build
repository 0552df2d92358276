# Each is fuzz_NAME.c, with its seeds in corpus/NAME/.
fuzzers = [
  'a2a', 'agent', 'amend', 'archive', 'classify', 'command', 'conditions', 'credential_reply',
  'credential_request', 'dns', 'export', 'gitconfig', 'graphql', 'hook', 'host', 'http_head',
  'identity', 'image_reference', 'inbound', 'json_scan', 'learn', 'link', 'lists', 'mcp', 'mesh',
  'pattern', 'pem', 'pipeline', 'policy', 'portal', 'provider', 'quantity', 'screen', 'shell',
  'sniff', 'sse', 'stream', 'target', 'toolconfig', 'tty', 'websocket',
]
more_sources = {'quantity': '../../src/backend/kubernetes/object.c'}

# `./dev test fuzz` configures a build for libFuzzer. In any other, a fuzzer replays its seeds.
fuzzing = '-fsanitize=fuzzer-no-link' in get_option('c_args')
replay = static_library('replay', 'replay.c', include_directories: src)

foreach name : fuzzers
  fuzzer = executable('fuzz_' + name, 'fuzz_' + name + '.c', more_sources.get(name, []),
    include_directories: src,
    c_args: '-Wno-missing-prototypes',
    link_with: (fuzzing ? [] : [replay]) + all_libs,
    link_args: fuzzing ? ['-fsanitize=fuzzer'] : [],
    dependencies: all_deps)
  if not fuzzing
    test('fuzz_' + name, fuzzer, args: meson.current_source_dir() / 'corpus' / name)
  endif
endforeach
