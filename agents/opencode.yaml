agent:
  description: opencode
  models:
    anthropic:
      key: [ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN]
      as: ANTHROPIC_API_KEY
      url: https://api.anthropic.com
      url_variable: ANTHROPIC_BASE_URL
      requests: [POST /v1/messages]
    openai:
      key: [OPENAI_API_KEY]
      url: https://api.openai.com/v1
      url_variable: OPENAI_BASE_URL
      requests: [POST /responses]
  keyless_arguments: [--version, -v, --help, -h]
  env:
    OPENCODE_DISABLE_MODELS_FETCH: "1"
    OPENCODE_DISABLE_AUTOUPDATE: "1"
    OPENCODE_DISABLE_LSP_DOWNLOAD: "1"
    OPENCODE_CONFIG_CONTENT: >-
      {"share": "disabled",
       "provider": {"anthropic": {"options": {"baseURL": "${anthropic.url}/v1"}},
                    "openai": {"options": {"baseURL": "${openai.url}"}}}}
  seed:
    # Or it would fetch this package for plugins at every start.
    ~/.config/opencode/node_modules/.keep: ""
    ~/.config/opencode/package-lock.json: |
      {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
  carry:
    - ~/.config/opencode/AGENTS.md
    - ~/.config/opencode/agents
    - ~/.config/opencode/commands
    - ~/.config/opencode/skills/*
    - ~/.config/opencode/themes
    - ~/.config/opencode/tui.json
    - ~/.agents/skills/*
  settings:
    ~/.config/opencode/opencode.json:
      keep: [$schema, model, small_model, default_agent, agent, command, permission, instructions,
             compaction]
  leave_out:
    - ~/.local/share/opencode/auth.json
    - ~/.config/opencode/opencode.jsonc
    - ~/.config/opencode/plugins
