project('cordon', 'c',
  version: '0.4.1',
  license: 'Apache-2.0',
  meson_version: '>= 0.61',
  default_options: [
    'c_std=gnu17', 'warning_level=2', 'werror=true', 'optimization=2', 'debug=true',
    'b_pie=true',
  ])

cc = meson.get_compiler('c')
sanitized = get_option('b_sanitize') != 'none'

add_project_arguments(
  '-D_GNU_SOURCE', '-DCORDON_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wshadow', '-Wformat=2', '-Wno-format-nonliteral', '-Wstrict-prototypes',
    '-Wmissing-prototypes', '-Wvla', '-Wno-unused-parameter', '-Wno-missing-field-initializers',
    '-fstack-protector-strong', '-fstack-clash-protection', '-fcf-protection',
    '-ffunction-sections', '-fdata-sections'),
  sanitized ? [] : ['-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2'],
  language: 'c')
add_project_link_arguments(
  '-Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections', language: 'c')

jansson = dependency('jansson')
libevent = dependency('libevent_core')
libcrypto = dependency('libcrypto')
libssl = dependency('libssl', version: '>= 3.0')
libyaml = dependency('yaml-0.1')
cares = dependency('libcares')
nghttp2 = dependency('libnghttp2', version: '>= 1.50')
sqlite = dependency('sqlite3')
zlib = dependency('zlib')
libarchive = dependency('libarchive')

# The CLI, init and the probes are static: they start faster, and need nothing of the file system
# that they find themselves in. The sanitizers' runtime cannot be linked that way.
static_link = sanitized ? [] : ['-static-pie']
static_jansson = dependency('jansson', static: not sanitized)
headers_only = [
  jansson.partial_dependency(compile_args: true, includes: true),
  libevent.partial_dependency(compile_args: true, includes: true),
]

src = include_directories('src')

# {NAME: arguments of executable()}, for the programs that a folder describes by itself.
programs = {}
later_libs = []

# A folder depends only on those before it. Each defines NAME_lib or NAME_sources.
subdir('src/base')
subdir('src/policy')
subdir('src/http')
subdir('src/protocol')
subdir('src/inbound')
subdir('src/credential')
subdir('src/tls')
subdir('src/identity')
subdir('src/record')
subdir('src/proxy')
subdir('src/sandbox')
subdir('src/supervisor')
subdir('src/image')
subdir('src/unpack')
subdir('src/driver')
subdir('src/bridge')
subdir('src/fleet')
subdir('src/backend')
subdir('src/compiler')
subdir('console')
subdir('src/node')
subdir('src/cli')
subdir('src/mcp')
subdir('src/init')
subdir('src/hook')
subdir('src/probe')

# The linker takes from each only what a program calls.
all_libs = later_libs + [
  hook_lib, compile_lib, driver_lib, image_lib, sandbox_lib, proxy_lib, record_lib, identity_lib,
  tls_lib, credential_lib, inbound_lib, protocol_lib, http_lib, policy_lib, base_lib,
]
all_deps = [jansson, libevent, libssl, libcrypto, libyaml, cares, nghttp2, zlib]

unpacker = executable('cordon-image', unpack_sources,
  include_directories: src, link_with: [image_lib, sandbox_lib, policy_lib, base_lib],
  dependencies: [jansson, libcrypto, libyaml, libarchive], install: true)

# It runs the unpacker itself.
executable('cordon', cli_sources, link_depends: unpacker,
  include_directories: src, link_with: [image_lib, sandbox_lib, http_lib, base_lib],
  dependencies: static_jansson, link_args: static_link, install: true)

gate = executable('cordon-gate', gate_sources,
  include_directories: src, link_with: [hook_lib, http_lib, base_lib],
  dependencies: static_jansson, link_args: static_link, install: true)

# It starts no agent without the gate.
executable('cordond', node_sources, link_depends: gate,
  include_directories: src, link_with: all_libs, dependencies: [all_deps, sqlite], install: true)

executable('cordon-supervisor', supervisor_sources,
  include_directories: src, link_with: all_libs, dependencies: all_deps, install: true)

executable('cordon-init', init_sources,
  include_directories: src, link_with: [sandbox_lib, policy_lib, base_lib],
  link_args: static_link, install: true)

executable('cordon-probe', probe_sources,
  include_directories: src, link_with: base_lib, dependencies: static_jansson,
  link_args: static_link, install: true)

foreach name, arguments : programs
  executable(name, include_directories: src, install: true, kwargs: arguments)
endforeach

subdir('tests')
