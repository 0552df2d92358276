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
  programs:
    /run/cordon/gate: cordon-gate
  files:
    # --pure drops every plugin. Only the plugin enables the providers, so no model is left then.
    # It tries to rewrite a file that has no $schema.
    /etc/opencode/opencode.json: |
      {"$schema": "https://opencode.ai/config.json",
       "plugin": ["file:///run/cordon/opencode-gate.js"], "enabled_providers": ["cordon-gate"]}
    /run/cordon/opencode-gate.js: |
      import { execFile } from "node:child_process";

      const ask = (event, call) => new Promise((settle) => {
        const gate = execFile("/run/cordon/gate", ["opencode"], (failure, _, reason) =>
          settle({ status: failure ? failure.code ?? 2 : 0, reason: reason || String(failure) }));
        gate.stdin.on("error", () => {}).end(JSON.stringify({ hook_event_name: event, ...call }));
      });

      export const Cordon = async ({ client, directory: cwd }) => {
        const calls = new Map();
        return {
          config: async (config) => { delete config.enabled_providers; },
          "tool.execute.before": async ({ tool, callID }, { args }) => {
            const call = { tool_name: tool, tool_input: args, cwd };
            const { status, reason } = await ask("PreToolUse", call);
            if (status !== 0) throw new Error(reason);
            calls.set(callID, call);
          },
          "tool.execute.after": async ({ callID }) => { calls.delete(callID); },
          event: async ({ event: { type, properties: asked } }) => {
            // `opencode run` answers its own prompts at once.
            if (type !== "permission.asked" || process.argv.includes("run")) return;
            const { status } = await ask("PermissionRequest", calls.get(asked.tool?.callID) ??
              { tool_name: asked.permission, tool_input: asked.patterns, cwd });
            if (status === 3) return;
            await client.postSessionIdPermissionsPermissionId({
              path: { id: asked.sessionID, permissionID: asked.id },
              body: { response: status === 0 ? "once" : "reject" },
            });
          },
        };
      };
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
