# A policy that uses every key once. test_schema.py holds the schema and the parser to it.
version: 1
profile: workspace-write
preset: {name: all, description: Every key, notes: none}
filesystem_policy:
  include_workdir: true
  read_only: [~/.cargo]
  read_write: [/var/tmp/cache]
  deny: [./.env]
landlock: {compatibility: best_effort}
process: {run_as_user: sandbox, run_as_group: 1000}
limits: {wall_time: 1h30m, cpu: 0.5, memory: 4Gi, pids: 512, tmp: 1Gi}
providers: [github]
ssh_agent: false
setup: npm ci
placement: native
image: registry.example.test/base:1
locked: [limits]
network_policies:
  api:
    name: The API
    binaries: [{path: /usr/bin/curl, harness: true}]
    endpoints:
      - host: api.example.test
        port: 443
        protocol: rest
        tls: terminate
        enforcement: enforce
        path: /v1/**
        allow_encoded_slash: true
        request_body_credential_rewrite: true
        websocket_credential_rewrite: true
        credential_binding: {provider: github}
        rules:
          - allow: {method: GET, path: /v1/**, query: {a: {any: [x]}, b: {glob: y*}}}
        deny_rules: [{method: GET, path: /v1/admin}]
      - host: s3.example.test
        ports: [443]
        protocol: rest
        access: full
        credential_signing: sigv4
        signing_service: s3
        signing_region: us-east-1
      - {allowed_ips: [10.1.0.0/16], port: 5432, allow_uninspected_credentials: true}
      - host: graph.example.test
        port: 443
        protocol: graphql
        persisted_queries: allow_registered
        graphql_max_body_bytes: 4096
        graphql_persisted_queries:
          abc: {operation_type: query, operation_name: Me, fields: [viewer]}
        rules:
          - allow: {operation_type: query, operation_name: M*, fields: [viewer]}
      - host: rpc.example.test
        port: 443
        protocol: json-rpc
        json_rpc: {max_body_bytes: 4096}
        rules: [{allow: {method: ping}}]
      - host: tools.example.test
        port: 443
        protocol: mcp
        mcp:
          max_body_bytes: 4096
          strict_tool_names: true
          allow_all_known_mcp_methods: false
          versions: ["2025-11-25"]
        rules:
          - allow: {method: tools/call, tool: read_file, where: {path: {under: /srv}}}
          - allow: {method: tools/call, params: {name: list}}
network_middlewares:
  redact:
    name: Redact
    middleware: openshell/regex
    order: 10
    config: {mode: redact}
    on_error: fail_closed
    endpoints: {include: [api.example.test], exclude: [s3.example.test]}
rules:
  - {id: no-push, deny: {command: git push *}, locked: true, description: Never}
  - {ask: {host: "**.cloud.example.test", port: 443}}
  - {ask: {host: db.example.test, ports: [5432]}}
  - {allow: {tool: Edit}}
  - {approved: {host: a.cloud.example.test, port: 443}}
  - {approved: {host: db.example.test, ports: [5432]}}
  - {approved: {tool: Write}}
  - {approved: {command: {program: /usr/bin/git, argv: [git, pull], workdir: /srv}}}
services:
  files: {port: 8080, protocol: mcp, path: /mcp, listen: "127.0.0.1:8443", description: Files}
inbound_policy:
  - id: readers
    description: Any sandbox
    caller: spiffe://openshell.local/openshell/sandbox/*
    protocol: mcp
    allow:
      - operation: tools/call:read_file
        where:
          path: {under: [/srv]}
          mode: {is: text, optional: true}
          name: {matches: "*.md"}
          lines: {min: 1, max: 100}
      - {operation: acme/status, custom: true}
    deny: [tools/call:write_file]
