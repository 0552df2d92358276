agent:
  description: Pi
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
    PI_OFFLINE: "1"
  programs:
    /run/cordon/gate: cordon-gate
  # Another extension could change a call after the gate has passed it.
  arguments: [--no-extensions, -e, /run/cordon/pi-gate.js]
  files:
    /run/cordon/pi-gate.js: |
      import { execFile } from "node:child_process";

      export default (pi) => pi.on("tool_call", (call, { cwd, signal }) => new Promise((settle) => {
        const gate = execFile("/run/cordon/gate", ["pi"], { signal }, (failure, _, reason) =>
          settle(failure ? { block: true, reason: reason || String(failure) } : undefined));
        gate.stdin.on("error", () => {}).end(JSON.stringify(
          { hook_event_name: "PreToolUse", tool_name: call.toolName, tool_input: call.input, cwd }));
      }));
    # It takes no URL from the environment.
    ~/.pi/agent/models.json: |
      {"providers": {"anthropic": {"baseUrl": "${anthropic.url}"},
                     "openai": {"baseUrl": "${openai.url}"}}}
  carry:
    - ~/.pi/agent/AGENTS.md
    - ~/.pi/agent/SYSTEM.md
    - ~/.pi/agent/APPEND_SYSTEM.md
    - ~/.pi/agent/skills/*
    - ~/.pi/agent/prompts
    - ~/.pi/agent/themes
    - ~/.pi/agent/keybindings.json
    - ~/.agents/skills/*
  settings:
    ~/.pi/agent/settings.json:
      keep: [defaultProvider, defaultModel, defaultThinkingLevel, enabledModels, theme,
             hideThinkingBlock, quietStartup, compaction, retry]
  leave_out: [~/.pi/agent/auth.json, ~/.pi/agent/models.json, ~/.pi/agent/extensions]
