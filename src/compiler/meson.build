# The data files, as rows of C.
fs = import('fs')
builtin = configuration_data()
foreach folder, names : {
  'providers': ['anthropic', 'aws', 'gateway', 'generic', 'github', 'gitlab', 'openai'],
  'agents': ['claude', 'codex', 'opencode', 'pi'],
  'presets': ['apt', 'cargo', 'go', 'npm', 'pip'],
}
  rows = ''
  foreach name : names
    text = fs.read(meson.project_source_root() / folder / name + '.yaml')
    text = text.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n')
    rows += '{ "' + name + '", "' + text + '" }, '
  endforeach
  builtin.set(folder, rows)
endforeach

builtin_source = configure_file(input: 'builtin.c.in', output: 'builtin.c', configuration: builtin)

compile_lib = static_library('compile', builtin_source,
  run_command('find', '.', '-name', '*.c', check: true).stdout().split(),
  include_directories: src, link_with: [tls_lib, credential_lib, policy_lib, base_lib],
  dependencies: headers_only)
