agent:
  description: Codex
  models:
    openai:
      key: [CODEX_API_KEY, OPENAI_API_KEY]
      as: OPENAI_API_KEY
      url: https://api.openai.com/v1
      url_variable: OPENAI_BASE_URL
      requests: [POST /responses]
      files:
        # Its built-in provider takes neither the key nor the URL from the environment.
        /etc/codex/managed_config.toml: |
          model_provider = "cordon"
          model_providers.cordon.name = "OpenAI through Cordon"
          model_providers.cordon.base_url = "${openai.url}"
          model_providers.cordon.env_key = "OPENAI_API_KEY"
          model_providers.cordon.wire_api = "responses"
  login:
    file: auth.json
    beside: [auth.json.lock, .auth-*]
    link: ~/.codex/auth.json
    hosts: [auth.openai.com, chatgpt.com]
    take_turns: auth.openai.com  # it locks the file to write it, but not to refresh it
    files:
      /etc/codex/managed_config.toml: |
        cli_auth_credentials_store = "file"
    sign_in: choose the device code, or add --publish 1455 so that your browser can call back
  keyless_arguments: [--version, -V, --help, -h, help, mcp, completion]
  programs:
    /run/cordon/gate: cordon-gate
  files:
    # It loads this into its environment, and runs the hook through a shell.
    ~/.codex/.env: "# Cordon keeps this empty.\n"
    /etc/codex/requirements.toml: |
      allow_managed_hooks_only = true
      features.hooks = true
      hooks.managed_dir = "/run/cordon"
      [[hooks.PreToolUse]]
      [[hooks.PreToolUse.hooks]]
      type = "command"
      command = "/run/cordon/gate codex"
      timeout = 604800
      onFailure = "block"
      [[hooks.PermissionRequest]]
      [[hooks.PermissionRequest.hooks]]
      type = "command"
      command = "/run/cordon/gate codex"
      timeout = 604800
    # Its own sandbox cannot start in this one. Its daemon is a 400 MB copy of itself in the home.
    /etc/codex/managed_config.toml: |
      sandbox_mode = "danger-full-access"
      check_for_update_on_startup = false
      analytics.enabled = false
      feedback.enabled = false
      features.plugins = false
      features.api_key_model_discovery = false
      features.daemon_auto_start = false
  seed:
    ~/.codex/config.toml: |
      [projects."${checkout}"]
      trust_level = "trusted"
  carry:
    - ~/.codex/AGENTS.md
    - ~/.codex/AGENTS.override.md
    - ~/.codex/prompts
    - ~/.codex/skills/*
    - ~/.agents/skills/*
  settings:
    ~/.codex/config.toml:
      to: /etc/codex/config.toml  # which the agent's own, writable one overrides
      keep: [model, review_model, model_reasoning_effort, model_reasoning_summary, model_verbosity,
             personality, approval_policy, developer_instructions, project_doc_max_bytes,
             project_doc_fallback_filenames, hide_agent_reasoning, file_opener, tui]
  leave_out: [~/.codex/auth.json, ~/.codex/.credentials.json, ~/.codex/.env, ~/.codex/plugins]
