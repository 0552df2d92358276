agent:
  description: Claude Code
  models:
    anthropic:
      key: [ANTHROPIC_AUTH_TOKEN, ANTHROPIC_API_KEY]
      url: https://api.anthropic.com
      url_variable: ANTHROPIC_BASE_URL
      requests:
        - POST /v1/messages
        - POST /v1/messages/count_tokens
        # An organization's own restrictions arrive by these two.
        - GET /api/claude_code/settings
        - GET /api/claude_code/policy_limits
  login:
    file: .credentials.json
    beside: [.credentials.json.*, .oauth_refresh.lock*, .storage-write*]
    hosts: [api.anthropic.com, platform.claude.com]
    env: {CLAUDE_SECURESTORAGE_CONFIG_DIR: "${login}"}
    sign_in: type /login, or run `claude auth login` this way, and paste the code that the page shows
  keyless_arguments: [--version, -v, --help, -h, mcp, doctor]
  keyless_variables:
    - CLAUDE_CODE_OAUTH_TOKEN
    - CLAUDE_CODE_USE_BEDROCK
    - CLAUDE_CODE_USE_VERTEX
    - CLAUDE_CODE_USE_FOUNDRY
  # It asks about any key whose last 20 characters it has not stored.
  placeholder_suffix: _cordon_placeholder_
  env:
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
    CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
    IS_SANDBOX: "1"
  programs:
    /run/cordon/gate: cordon-gate
  # Its cache of an organization's settings. Whatever is in it replaces the managed file.
  hook_cache: ~/.claude/remote-settings.json
  # CLAUDE_CONFIG_DIR in one of these would move that cache to where it can be written.
  drop:
    ~/.claude.json: env
    ~/.claude/.config.json: env
    ~/.claude/settings.json: env
  # The managed file turns these hooks off, so they run only where it has been displaced.
  arguments: [--settings, /run/cordon/claude-standby.json]
  files:
    /etc/claude-code/managed-settings.json: |
      {"allowManagedHooksOnly": true, "hooks": {
        "SessionStart": [{"hooks": [{"type": "command", "command": "/run/cordon/gate",
          "args": ["present"]}]}],
        "SessionEnd": [{"hooks": [{"type": "command", "command": "/run/cordon/gate",
          "args": ["present"]}]}],
        "PreToolUse": [{"hooks": [{"type": "command", "command": "/run/cordon/gate",
          "args": ["claude"], "timeout": 604800, "onFailure": "block"}]}],
        "PermissionRequest": [{"hooks": [{"type": "command", "command": "/run/cordon/gate",
          "args": ["claude"], "timeout": 604800}]}]}}
    /run/cordon/claude-standby.json: |
      {"disableAllHooks": false, "hooks": {
        "SessionStart": [{"hooks": [{"type": "command", "command": "/run/cordon/gate",
          "args": ["standby"]}]}],
        "SessionEnd": [{"hooks": [{"type": "command", "command": "/run/cordon/gate",
          "args": ["standby"]}]}],
        "PreToolUse": [{"hooks": [{"type": "command", "command": "/run/cordon/gate",
          "args": ["claude"], "timeout": 604800, "onFailure": "block"}]}],
        "PermissionRequest": [{"hooks": [{"type": "command", "command": "/run/cordon/gate",
          "args": ["claude"], "timeout": 604800}]}]}}
    # Its own sandbox cannot start in this one. WebFetch would first name each host to Anthropic.
    /etc/claude-code/managed-settings.d/50-cordon.json: |
      {"sandbox": {"enabled": false}, "skipDangerousModePermissionPrompt": true,
       "skipWebFetchPreflight": true}
  seed:
    ~/.claude.json: |
      {"hasCompletedOnboarding": true,
       "customApiKeyResponses": {"approved": ["_cordon_placeholder_"], "rejected": []},
       "projects": {"${checkout}": {"hasTrustDialogAccepted": true}}}
  carry:
    - ~/.claude/CLAUDE.md
    - ~/.claude/rules
    - ~/.claude/skills/*
    - ~/.claude/commands
    - ~/.claude/agents
    - ~/.claude/output-styles
    - ~/.claude/keybindings.json
  settings:
    ~/.claude/settings.json:
      keep: [model, effortLevel, alwaysThinkingEnabled, outputStyle, language, theme, editorMode,
             verbose, permissions, attribution, includeCoAuthoredBy, cleanupPeriodDays,
             respectGitignore, spinnerTipsEnabled]
  leave_out: [~/.claude/.credentials.json, ~/.claude.json, ~/.claude/plugins]
