# Each is fuzz_NAME.c, with its seeds in corpus/NAME/.
fuzzers = [
  'archive',
  'gitconfig',
  'host',
  'pattern',
  'policy',
  'classify',
  'provider',
  'toolconfig',
  'credential_reply',
  'credential_request',
  'dns',
  'graphql',
  'http_head',
  'json_scan',
  'pipeline',
  'screen',
  'target',
  'websocket',
  'pem',
]

# `./dev test fuzz` configures a build for libFuzzer. In any other, a fuzzer replays its seeds.
fuzzing = '-fsanitize=fuzzer-no-link' in get_option('c_args')
replay = static_library('replay', 'replay.c', include_directories: src)

foreach name : fuzzers
  fuzzer = executable('fuzz_' + name, 'fuzz_' + name + '.c',
    include_directories: src,
    c_args: '-Wno-missing-prototypes',
    link_with: (fuzzing ? [] : [replay]) +
      [compile_lib, proxy_lib, tls_lib, credential_lib, protocol_lib, http_lib, policy_lib, base_lib],
    link_args: fuzzing ? ['-fsanitize=fuzzer'] : [],
    dependencies: [jansson, libcrypto, libyaml, libevent, cares, zlib])
  if not fuzzing
    test('fuzz_' + name, fuzzer, args: meson.current_source_dir() / 'corpus' / name)
  endif
endforeach
