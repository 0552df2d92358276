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
  'agent.c',
  'agent_carry.c',
  'agent_file.c',
  'agent_model.c',
  'agent_plan.c',
  'authored.c',
  'authorities.c',
  'caller.c',
  'compile.c',
  'driver_settings.c',
  'gitothers.c',
  'gitrepo.c',
  'gitsettings.c',
  'grants.c',
  'identity_settings.c',
  'image.c',
  'inputs.c',
  'login.c',
  'opa.c',
  'placement.c',
  'preset.c',
  'protect.c',
  'provider_type.c',
  'provision.c',
  'replaced.c',
  'resolve.c',
  'revise.c',
  'save.c',
  'secrets.c',
  'settings.c',
  'sieve.c',
  'sources.c',
  'toolchain.c',
  'trust.c',
  'upstream.c',
  'url.c',
  'learn/inbound.c',
  'learn/learn.c',
  'learn/outbound.c',
  'learn/report.c',
  'registry/apt.c',
  'registry/cargo.c',
  'registry/defaults.c',
  'registry/find.c',
  'registry/go.c',
  'registry/npm.c',
  'registry/npm_kin.c',
  'registry/pdm.c',
  'registry/pip.c',
  'registry/toolconfig.c',
  'registry/uv.c',
  include_directories: src, link_with: [tls_lib, credential_lib, policy_lib, base_lib],
  dependencies: headers_only)
