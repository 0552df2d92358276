openapi: 3.1.0
info:
  title: The Cordon node
  version: "1"
  license: {name: Apache-2.0, identifier: Apache-2.0}
  description: >-
    HTTP/1.1, one request to a connection; api.md, beside this file, is the guide. Times are
    milliseconds since the epoch. An answer may gain members. A request on the Unix socket without a
    token is a person's. An operation's `x-roles` are the tokens that may call it too. A route that
    reads a body refuses a member that it does not know, as `bad_request`. A switch in a query is on
    as `?all`, `?all=`, `?all=true` or `?all=1`, and off with any other value.
servers:
  - url: http://cordon
    description: The Unix socket node.sock, in Cordon's run directory
  - url: http://127.0.0.1:{port}
    description: >-
      Loopback, once asked for. It needs a token that has an expiry, and an answer under way ends with its token.
      `Host` must be `127.0.0.1:PORT` or `localhost:PORT`. If they are sent, `Origin` must name the same, and
      `Sec-Fetch-Site` must be `same-origin` or `none`. Otherwise the answer is 403 `origin_refused`. There are no
      cookies and no CORS.
    variables: {port: {default: "7600"}}
security: [{}, {token: []}]

x-shared:
  readers: &readers [reviewer, approver, operator]
  everyone: &everyone [agent, reviewer, approver, operator]
  operator: &operator [operator]
  failure: &failure {$ref: "#/components/responses/Failure"}
  name: &name [{$ref: "#/components/parameters/name"}]
  id: &id [{$ref: "#/components/parameters/id"}]
  launch: &launch {$ref: "#/components/requestBodies/Launch"}
  reason: &reason {$ref: "#/components/requestBodies/Reason"}
  empty: &empty {"200": {$ref: "#/components/responses/Empty"}, default: *failure}
  stream: &stream {"101": {$ref: "#/components/responses/Stream"}, default: *failure}
  upgrade: &upgrade [{$ref: "#/components/parameters/upgrade"}]
  sandbox: &sandbox {"200": {$ref: "#/components/responses/Sandbox"}, default: *failure}
  sandboxes: &sandboxes {"200": {$ref: "#/components/responses/Sandboxes"}, default: *failure}
  approval: &approval {"200": {$ref: "#/components/responses/Approval"}, default: *failure}
  approvals: &approvals {"200": {$ref: "#/components/responses/Approvals"}, default: *failure}
  provider: &provider {"200": {$ref: "#/components/responses/Provider"}, default: *failure}
  revision: &revision {"200": {$ref: "#/components/responses/Revision"}, default: *failure}
  compiled: &compiled {"200": {$ref: "#/components/responses/Compiled"}, default: *failure}
  explanation: &explanation {"200": {$ref: "#/components/responses/Explanation"}, default: *failure}
  hold: &hold {"200": {$ref: "#/components/responses/WorkspaceHold"}, default: *failure}
  reset: &reset {"200": {$ref: "#/components/responses/Reset"}, default: *failure}
  token: &token {"200": {$ref: "#/components/responses/Token"}, default: *failure}
  text: &text {type: string}
  texts: &texts {type: array, items: {type: string}}
  integer: &integer {type: integer}
  boolean: &boolean {type: boolean}
  object: &object {type: object}
  time: &time {$ref: "#/components/schemas/Time"}
  duration: &duration {$ref: "#/components/schemas/Duration"}
  bytes: &bytes {$ref: "#/components/schemas/Bytes"}
  words: &words {type: array, items: *bytes}
  digest: &digest {$ref: "#/components/schemas/Digest"}
  error: &error {$ref: "#/components/schemas/Error"}
  port: &port {type: integer, minimum: 0, maximum: 65535}
  all: &all {name: all, in: query, allowEmptyValue: true, schema: *text, description: Also those that are over}
  follow: &follow {name: follow, in: query, allowEmptyValue: true, schema: *text, description: Wait for more}
  only: &only {name: sandbox, in: query, schema: *text, description: "Names, with commas between"}

paths:
  # The node

  /v1/node:
    get:
      operationId: getNode
      summary: The node's status
      x-roles: *readers
      responses:
        "200":
          description: The node
          content:
            application/json:
              schema:
                type: object
                required: [pid, version, running, config, state, run]
                properties:
                  pid: *integer
                  version: *text
                  running: {type: integer, description: How many sandboxes run}
                  config: *bytes
                  state: *bytes
                  run: *bytes
                  hold: {$ref: "#/components/schemas/Hold"}
                  url: {type: string, description: "Of the loopback listener, while it is open"}
        default: *failure
  /v1/node/stop:
    post:
      operationId: stopNode
      summary: Stop the node. The connection closes when it has gone. Sandboxes go on.
      x-roles: []
      responses: *empty
  /v1/openapi.json:
    get:
      operationId: getOpenApi
      summary: This document
      x-roles: *everyone
      responses:
        "200": {description: This document, content: {application/json: {schema: *object}}}
        default: *failure
  /v1/doctor:
    get:
      operationId: getDoctor
      summary: Run the checks of `cordon doctor`
      x-roles: *readers
      responses:
        "200":
          description: Each check, also if some fail
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [name, result, detail]
                  properties:
                    name: *text
                    result: {enum: [ok, skipped, absent, failed]}
                    detail: *text
                    error: *error
        default: *failure
  /v1/variables:
    get:
      operationId: getVariables
      summary: The names of the caller's variables that a launch request takes
      x-roles: *operator
      responses:
        "200":
          description: A final `*` stands for any ending.
          content:
            application/json:
              schema:
                type: object
                required: [terminal, process, host, registries]
                properties:
                  terminal: *texts
                  process: *texts
                  host: *texts
                  registries: *texts
                  agents: {type: array, items: *text, description: The built-in commands that need /v1/agents/plan}
                  agents_directory: {$ref: "#/components/schemas/Bytes", description: So does one with a NAME.yaml here.}
        default: *failure

  # Watching

  /v1/events:
    get:
      operationId: followEvents
      summary: Follow what happens, from now or after an event
      description: >-
        To resume, send the last id that you handled, with the same filters. Ids are opaque. You get a `gap` for an id
        that is too old or of another database, and for audit events that were rotated out or removed with their
        sandbox. Audit events come about 100 ms after they are written, and a comment comes every 15 seconds. An
        agent's token gets only `approval.settled` of what it proposed, and a sandbox only its own events. Neither
        gets `audit` events or reviewers' flags.
      x-roles: *everyone
      parameters:
        - {name: after, in: query, schema: *text, description: "An event's id, or 0 for all that is kept"}
        - {name: Last-Event-ID, in: header, schema: *text, description: The same. It wins over `after`.}
        - *only
        - {name: audit, in: query, allowEmptyValue: true, schema: *text, description: Audit events too. Not for agents.}
      responses:
        "200":
          description: Server-sent events, until the connection closes. The schema is of each one's `data`.
          content: {text/event-stream: {schema: {$ref: "#/components/schemas/Event"}}}
        default: *failure
  /v1/audit:
    get:
      operationId: searchAudit
      summary: A page of all sandboxes' audit events, newest first
      x-roles: *readers
      parameters:
        - *only
        - {name: verdict, in: query, schema: {enum: [allowed, denied]}}
        - {name: class, in: query, schema: *text, description: "OCSF class numbers, with commas between"}
        - {name: text, in: query, schema: *text, description: "Part of the event's JSON, in any ASCII case"}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: before, in: query, schema: *text, description: The `next` of the page before}
      responses:
        "200":
          description: The page
          content:
            application/json:
              schema:
                type: object
                required: [events, next]
                properties:
                  events:
                    type: array
                    items:
                      type: object
                      required: [sandbox, sandbox_id, event]
                      properties: {sandbox: *text, sandbox_id: *text, event: {$ref: "#/components/schemas/AuditEvent"}}
                  next: {type: [string, "null"]}
        default: *failure
  /v1/calls:
    get:
      operationId: listCalls
      summary: Who has called whom, by the audit logs
      x-roles: *readers
      responses:
        "200":
          description: One for each pair
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [from, to, kind, allowed, denied, last]
                  properties:
                    from: {type: string, description: "A sandbox's name, or else the caller's identity"}
                    to: {type: string, description: "A sandbox's name, HOST:PORT, or `*` for the rest"}
                    kind: {enum: [sandbox, host]}
                    allowed: *integer
                    denied: *integer
                    last: *time
        default: *failure
  /metrics:
    get:
      operationId: getMetrics
      summary: Metrics
      description: >-
        Counters start at zero with each node, except `cordon_decisions_total`, which starts at what the logs hold at
        the first scrape. It misses the last events of a sandbox that is removed between two scrapes.
      x-roles: *readers
      responses:
        "200": {description: Prometheus's text format 0.0.4, content: {text/plain: {}}}
        default: *failure

  # Access

  /v1/tokens:
    get:
      operationId: listTokens
      summary: The tokens, without their secrets
      x-roles: []
      responses:
        "200":
          description: The tokens
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Token"}}}}
        default: *failure
    post:
      operationId: createToken
      summary: Make a token. An approver's or an operator's needs a `ttl`.
      x-roles: []
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name, role]
              properties: {name: *text, role: {$ref: "#/components/schemas/Role"}, ttl: *duration}
      responses: *token
  /v1/tokens/{name}:
    parameters: *name
    delete:
      operationId: revokeToken
      summary: Revoke a token, and end the answers that are under way to it
      x-roles: []
      responses: *token
  /v1/listener:
    post:
      operationId: openListener
      summary: Listen on loopback until told not to, also in later nodes. The default is any free port.
      x-roles: []
      requestBody: {content: {application/json: {schema: {type: object, properties: {port: *port}}}}}
      responses:
        "200":
          description: Where it listens
          content:
            application/json:
              schema: {type: object, required: [url, port], properties: {url: *text, port: *port}}
        default: *failure
    delete:
      operationId: closeListener
      summary: Close the loopback listener, and end the console's sessions
      x-roles: []
      responses: *empty
  /v1/console:
    post:
      operationId: openConsole
      summary: Listen on loopback for a console, and make a code that works once, within five minutes
      x-roles: []
      requestBody: {content: {application/json: {schema: {type: object, properties: {port: *port, ttl: *duration}}}}}
      responses:
        "200":
          description: The page's address, with the code in its fragment
          content:
            application/json:
              schema: {type: object, required: [url, port, expires], properties: {url: *text, port: *port, expires: *time}}
        default: *failure
  /v1/console/session:
    description: On loopback alone, and for anyone
    get:
      operationId: getChallenge
      summary: This node's challenge
      security: []
      responses:
        "200":
          description: The challenge
          content: {application/json: {schema: {type: object, required: [challenge], properties: {challenge: *text}}}}
        default: *failure
    post:
      operationId: openSession
      summary: Trade a code, a proof, or with an empty body the session's own token, for the session
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                code: *text
                session: *text
                proof: {type: string, description: "Hex HMAC-SHA256, by the key's 32 bytes, of `proof`, a NUL and the challenge"}
      responses:
        "200":
          description: The token ends with this node. The key lasts until `expires`.
          content:
            application/json:
              schema:
                type: object
                required: [token, role, expires, session, key]
                properties: {token: *text, role: {const: approver}, expires: *time, session: *text, key: *text}
        default: *failure

  # Sandboxes

  /v1/sandboxes:
    get:
      operationId: listSandboxes
      summary: The running sandboxes, oldest first
      x-roles: *readers
      parameters:
        - *all
        - {name: recent, in: query, allowEmptyValue: true, schema: *text, description: "Also the 1,000 newest"}
      responses: *sandboxes
    post:
      operationId: createSandbox
      summary: Make a sandbox and run its command
      x-roles: *operator
      parameters: *upgrade
      requestBody: *launch
      responses: *stream
  /v1/history:
    get:
      operationId: listHistory
      summary: Every sandbox, oldest first, 1,000 at a time
      description: "`GET /v1/sandboxes?all` gives the same in one answer, of about 1 kB for each sandbox."
      x-roles: *readers
      parameters:
        - {name: after, in: query, schema: {type: integer, minimum: 0}, description: The `next` of the page before}
        - {name: members, in: query, schema: {type: string}, description: "Only these members of each sandbox, with commas between. Required ones may then be missing."}
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [sandboxes, next]
                properties:
                  sandboxes: {type: array, items: {$ref: "#/components/schemas/Sandbox"}}
                  next: {type: [integer, "null"], description: Null on the last page}
        default: *failure
  /v1/sandboxes/{name}:
    parameters: *name
    get:
      operationId: getSandbox
      summary: A sandbox
      x-roles: *readers
      responses: *sandbox
    delete:
      operationId: removeSandbox
      summary: Remove a sandbox, with its records
      x-roles: *operator
      parameters:
        - {name: force, in: query, allowEmptyValue: true, schema: *text, description: Kill it first and drop unapplied changes}
        - {name: discard, in: query, allowEmptyValue: true, schema: *text, description: Drop unapplied changes}
      responses:
        "200": {description: It is gone., content: {application/json: {schema: {type: object, properties: {notices: *texts}}}}}
        default: *failure
  /v1/sandboxes/{name}/start:
    parameters: *name
    post:
      operationId: startSandbox
      summary: Start a stopped sandbox again
      description: It takes `env`, `passed_env`, `inherited`, `host_env`, `agent_env`, `umask`, `stdio` and `detach`.
      x-roles: *operator
      parameters: *upgrade
      requestBody: *launch
      responses: *stream
  /v1/sandboxes/{name}/stop:
    parameters: *name
    post:
      operationId: stopSandbox
      summary: Stop a sandbox, and answer once it has ended
      x-roles: *operator
      requestBody:
        content: {application/json: {schema: {type: object, properties: {grace_ms: {type: integer, minimum: 0, default: 10000}}}}}
      responses: *sandbox
  /v1/sandboxes/{name}/wait:
    parameters: *name
    get:
      operationId: awaitSandbox
      summary: A sandbox, once it has ended
      x-roles: *readers
      responses: *sandbox
  /v1/sandboxes/{name}/exec:
    parameters: *name
    post:
      operationId: exec
      summary: Run a command beside the workload
      description: It takes `command`, `env`, `passed_env`, `inherited`, `umask` and `stdio`.
      x-roles: *operator
      parameters: *upgrade
      requestBody: *launch
      responses: *stream
  /v1/sandboxes/{name}/attach:
    parameters: *name
    post:
      operationId: attach
      summary: Join the workload's own stream
      x-roles: *operator
      parameters: *upgrade
      responses: *stream
  /v1/sandboxes/{name}/copy:
    parameters: *name
    post:
      operationId: copy
      summary: Copy files, as an archive on the stream's standard input or output
      x-roles: *operator
      parameters: *upgrade
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [direction, path]
              properties:
                umask: *integer
                direction: {enum: [in, out]}
                path: *bytes
                name: {$ref: "#/components/schemas/Bytes", description: For `in`; what the source is called}
                stdio: {$ref: "#/components/schemas/Stdio"}
      responses: *stream
  /v1/sandboxes/{name}/diff:
    parameters: *name
    post:
      operationId: diff
      summary: The changes that a sandbox under review has kept aside
      x-roles: *operator
      requestBody: &review
        content:
          application/json:
            schema:
              type: object
              properties:
                paths: *words
                workdir: *bytes
                host_env: *object
                patch: {type: boolean, description: Have `patch_bytes` of patch follow the line of JSON}
                peek: {type: boolean, description: This does not count as having shown them.}
      responses:
        "200":
          description: A line of JSON, and then the patch if that was asked for
          content:
            application/json: {schema: {$ref: "#/components/schemas/FileChanges"}}
            application/octet-stream: {}
        default: *failure
  /v1/sandboxes/{name}/apply:
    parameters: *name
    post:
      operationId: apply
      summary: Apply those changes to the host
      x-roles: *operator
      requestBody: *review
      responses:
        "200": {description: What was applied, content: {application/json: {schema: {$ref: "#/components/schemas/FileChanges"}}}}
        default: *failure
  /v1/sandboxes/{name}/logs:
    parameters: *name
    get:
      operationId: getLogs
      summary: The workload's kept output
      x-roles: *readers
      parameters: [*follow]
      responses:
        "200": {description: "Frames as in a stream, until the connection closes", content: {application/octet-stream: {}}}
        default: *failure
  /v1/sandboxes/{name}/setup/reset:
    parameters: *name
    post:
      operationId: resetSandboxSetup
      summary: Have this sandbox's setup run again at the next start
      x-roles: *operator
      responses: *reset
  /v1/setup/reset:
    post:
      operationId: resetSetup
      summary: Have a project's setup run again at the next start
      x-roles: *operator
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [workdir], properties: {workdir: *bytes}}}}
      responses: *reset
  /v1/sandboxes/{name}/hold:
    parameters: *name
    post:
      operationId: holdSandbox
      summary: Freeze a sandbox, and answer once it is so
      x-roles: *operator
      requestBody: *reason
      responses: *sandbox
  /v1/sandboxes/{name}/release:
    parameters: *name
    post:
      operationId: releaseSandbox
      summary: Let a held sandbox go on
      x-roles: *operator
      responses: *sandbox
  /v1/workspace/hold:
    post:
      operationId: holdWorkspace
      summary: Freeze all sandboxes, and start no more
      x-roles: *operator
      requestBody: *reason
      responses: *hold
  /v1/workspace/release:
    post:
      operationId: releaseWorkspace
      summary: End that hold
      x-roles: *operator
      responses: *hold

  # Records

  /v1/sandboxes/{name}/audit:
    parameters: *name
    get:
      operationId: getAudit
      summary: A sandbox's audit log
      x-roles: *readers
      parameters: [*follow]
      responses:
        "200":
          description: A line for each event, until the connection closes
          content: {application/jsonl: {schema: {$ref: "#/components/schemas/AuditEvent"}}}
        default: *failure
  /v1/sandboxes/{name}/refusals:
    parameters: *name
    get:
      operationId: getRefusals
      summary: What a running sandbox was refused lately
      x-roles: *readers
      responses:
        "200":
          description: The refusals
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Refusal"}}}}
        default: *failure
  /v1/sandboxes/{name}/receipts:
    parameters: *name
    get:
      operationId: getReceipts
      summary: A sandbox's receipts, oldest first
      x-roles: *readers
      responses:
        "200":
          description: The chain
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Receipt"}}}}
        default: *failure
  /v1/sandboxes/{name}/export:
    parameters: *name
    get:
      operationId: export
      summary: Its receipts and audit log, to verify elsewhere
      x-roles: *operator
      responses:
        "200": {description: "An export as audit.md has it, until the connection closes", content: {application/jsonl: {schema: *object}}}
        default: *failure

  # Policies

  /v1/sandboxes/{name}/policy:
    parameters: *name
    get:
      operationId: getPolicy
      summary: The effective policy
      x-roles: *readers
      responses:
        "200": {description: The bytes that were hashed, content: {application/json: {schema: *object}}}
        default: *failure
    put:
      operationId: setPolicy
      summary: Replace the project's layer, and answer once it is loaded
      x-roles: *operator
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [policies]
              properties: {policies: {$ref: "#/components/schemas/Policies"}, relaunch: *boolean, dry_run: *boolean}
      responses: *revision
  /v1/sandboxes/{name}/allow:
    parameters: *name
    post:
      operationId: allow
      summary: Allow hosts, and answer once that is loaded
      x-roles: *operator
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [hosts]
              properties: {hosts: *texts, save: {type: boolean, description: In the project's policy too}}
      responses: *revision
  /v1/sandboxes/{name}/layers:
    parameters: *name
    get:
      operationId: getLayers
      summary: Whose say each path of its policy is
      x-roles: *operator
      responses:
        "200":
          description: The paths
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [path, access, layer]
                  properties: {path: *bytes, access: {enum: [read_write, read_only, protect, deny]}, layer: *text}
        default: *failure
  /v1/sandboxes/{name}/explain:
    parameters: *name
    post:
      operationId: explainForSandbox
      summary: What its policy would decide
      x-roles: *readers
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [question], properties: {question: {$ref: "#/components/schemas/Question"}}}
      responses: *explanation
  /v1/policy/explain:
    post:
      operationId: explain
      summary: What the policy of a launch would decide about its `question`
      x-roles: *operator
      requestBody: *launch
      responses: *explanation
  /v1/policy/compile:
    post:
      operationId: compile
      summary: The effective policy of a launch. It starts nothing.
      x-roles: *operator
      requestBody: *launch
      responses: *compiled
  /v1/policy/trust:
    post:
      operationId: trustPolicy
      summary: Trust a project's cordon.yaml as it is now, or revoke that
      x-roles: *operator
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [workdir, home]
              properties: {workdir: *bytes, workdir_inode: *integer, home: *bytes, host_env: *object, file: *bytes, revoke: *boolean}
      responses:
        "200":
          description: What trusting it changes
          content:
            application/json:
              schema:
                type: object
                required: [file, trusted, changed]
                properties: {file: *bytes, trusted: *boolean, changed: *boolean, digest: *digest, widens: *texts, narrows: *texts}
        default: *failure
  /v1/policy/learn:
    post:
      operationId: learnPolicy
      summary: A policy that would allow what these sandboxes were refused
      x-roles: *operator
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [sandboxes], properties: {sandboxes: *texts}}}}
      responses:
        "200":
          description: The policy, as YAML
          content:
            application/json:
              schema:
                type: object
                required: [text, additions, left_out, complete]
                properties:
                  text: *text
                  additions: {type: object, description: "What `text` holds, as JSON"}
                  left_out: {type: array, items: {type: object, properties: {subject: *text, why: *text}}}
                  complete: *boolean
        default: *failure
  /v1/agents/plan:
    post:
      operationId: planAgent
      summary: What a launch needs of its caller, if its command is an agent
      x-roles: *operator
      requestBody: *launch
      responses:
        "200":
          description: With no agent, it has no `name`.
          content:
            application/json:
              schema:
                type: object
                properties:
                  name: *text
                  variables: {type: array, items: *text, description: Their values go into `agent_env`.}
                  home: *bytes
                  project: *bytes
                  presets: *texts
                  offer: *boolean
        default: *failure

  # Approvals

  /v1/approvals:
    get:
      operationId: listApprovals
      summary: The pending approvals, oldest first. An agent sees those that it proposed.
      x-roles: *everyone
      parameters: [*all, *follow]
      responses: *approvals
  /v1/sandboxes/{name}/approvals:
    parameters: *name
    get:
      operationId: listSandboxApprovals
      summary: The same, of one sandbox
      x-roles: *readers
      parameters: [*all, *follow]
      responses: *approvals
  /v1/approvals/{id}:
    parameters: *id
    get:
      operationId: getApproval
      summary: An approval
      x-roles: *everyone
      parameters: [{name: wait, in: query, allowEmptyValue: true, schema: *text, description: Answer once it is settled}]
      responses: *approval
  /v1/approvals/{id}/approve:
    parameters: *id
    post:
      operationId: approve
      summary: Approve, and answer once the supervisor has acted
      x-roles: [approver, operator]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                scope: {$ref: "#/components/schemas/Scope"}
                answer: {type: string, description: To a question}
                dry_run: {type: boolean, description: Only say what would change}
      responses:
        "200":
          description: The approval, or with `dry_run` the changes
          content:
            application/json:
              schema: {oneOf: [{$ref: "#/components/schemas/Approval"}, {$ref: "#/components/schemas/Changes"}]}
        default: *failure
  /v1/approvals/{id}/reject:
    parameters: *id
    post:
      operationId: reject
      summary: Reject
      x-roles: [approver, operator]
      requestBody: *reason
      responses: *approval
  /v1/approvals/{id}/flag:
    parameters: *id
    post:
      operationId: flag
      summary: Leave a note for the person who decides
      x-roles: *readers
      requestBody: *reason
      responses: *approval
  /v1/approvals/{id}/escalate:
    parameters: *id
    post:
      operationId: escalate
      summary: The same, and notify that person again
      x-roles: *readers
      requestBody: *reason
      responses: *approval
  /v1/sandboxes/{name}/proposals:
    parameters: *name
    post:
      operationId: propose
      summary: Propose a host
      x-roles: [agent, operator]
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [host], properties: {host: *text, port: *port, reason: *text}}
      responses: *approval

  # Providers and identity

  /v1/providers:
    get:
      operationId: listProviders
      summary: The providers, by name
      x-roles: *readers
      responses:
        "200":
          description: The providers
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Provider"}}}}
        default: *failure
  /v1/providers/{name}:
    parameters: *name
    put:
      operationId: putProvider
      summary: Add a provider, or replace its secret
      description: >-
        Leaving out `type`, `url` and `hosts` keeps those of an existing provider. No answer holds a secret.
      x-roles: *operator
      requestBody: &binding
        required: true
        content:
          application/json:
            schema: {type: object, properties: {type: *text, url: *text, hosts: *texts, variable: *text, secret: *text}}
      responses: *provider
    delete:
      operationId: removeProvider
      summary: Remove a provider
      x-roles: *operator
      responses: *provider
  /v1/providers/{name}/check:
    parameters: *name
    post:
      operationId: checkProvider
      summary: What secrets such a provider needs. It changes nothing.
      x-roles: *operator
      requestBody: *binding
      responses:
        "200":
          description: The secrets
          content:
            application/json:
              schema:
                type: object
                required: [secrets]
                properties:
                  secrets: {type: array, items: {type: object, properties: {variables: *texts, optional: *boolean}}}
        default: *failure
  /v1/providers/{name}/enable:
    parameters: *name
    post:
      operationId: enableProvider
      summary: Let sandboxes use it again
      x-roles: *operator
      responses: *provider
  /v1/providers/{name}/disable:
    parameters: *name
    post:
      operationId: disableProvider
      summary: Take it from every sandbox
      x-roles: *operator
      responses: *provider
  /v1/identities:
    post:
      operationId: issueIdentity
      summary: An identity for a caller that is no sandbox
      x-roles: *operator
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [name], properties: {name: *text, ttl: *duration, audience: *texts}}
      responses:
        "200":
          description: With `certificate` and `key`, or for an `audience` with `token`
          content:
            application/json:
              schema:
                type: object
                required: [id, expires, bundle]
                properties: {id: *text, expires: *time, bundle: *text, audience: *texts, certificate: *text, key: *text, token: *text}
        default: *failure
  /v1/identity/bundle:
    get:
      operationId: getBundle
      summary: The trust domain's bundle
      x-roles: *everyone
      responses:
        "200":
          description: As SPIFFE has it, and as PEM
          content:
            application/json:
              schema:
                type: object
                required: [trust_domain, bundle, pem]
                properties: {trust_domain: *text, bundle: *object, pem: *text}
        default: *failure

  # Drivers

  /v1/drivers:
    get:
      operationId: listDrivers
      summary: The drivers
      x-roles: *operator
      responses:
        "200":
          description: The drivers
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [name, builtin, state]
                  properties:
                    name: *text
                    builtin: *boolean
                    os: {type: [string, "null"]}
                    program: {type: [string, "null"]}
                    program_digest: {type: [string, "null"]}
                    admitted: {oneOf: [{$ref: "#/components/schemas/Admission"}, {type: "null"}]}
                    state: *text
                    error: *error
        default: *failure
  /v1/drivers/{name}/admit:
    parameters: *name
    post:
      operationId: admitDriver
      summary: Run the escape suite on a driver. If the client leaves, nothing is recorded.
      x-roles: *operator
      responses:
        "200":
          description: A line for each probe, and a last one with `admitted` or `error`
          content:
            application/jsonl:
              schema:
                type: object
                properties: {admitted: {$ref: "#/components/schemas/Admission"}, error: *error}
                additionalProperties: true
        default: *failure

  # Delegation: see sdk.md

  /v1/delegations:
    post:
      operationId: openDelegation
      summary: A token for a model, within this launch request, for as long as the calling process lives
      x-roles: []
      requestBody: *launch
      responses:
        "200":
          description: Its bearer is a delegate.
          content: {application/json: {schema: {type: object, required: [id, token], properties: {id: *text, token: *text}}}}
        default: *failure
  /v1/delegations/{id}:
    parameters: *id
    put:
      operationId: renewDelegation
      summary: Give the launch request again, to a new node
      x-roles: []
      requestBody: *launch
      responses:
        "200":
          description: The delegation
          content: {application/json: {schema: {type: object, required: [id], properties: {id: *text}}}}
        default: *failure
  /v1/delegation/sandboxes:
    description: For a delegate alone
    get:
      operationId: listOwnSandboxes
      summary: The sandboxes that it has made
      x-roles: []
      responses: *sandboxes
    post:
      operationId: createOwnSandbox
      summary: Make a sandbox. The stream ends once it has started.
      x-roles: []
      parameters: *upgrade
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                policy: {type: object, description: It can only narrow.}
                courier: {type: boolean, description: One that only copies files}
              additionalProperties: false
      responses: *stream
  /v1/delegation/policy:
    description: For a delegate alone
    get:
      operationId: getCeiling
      summary: The most that its sandboxes can have
      x-roles: []
      responses: *compiled

components:
  securitySchemes:
    token: {type: http, scheme: bearer}

  parameters:
    name: {name: name, in: path, required: true, schema: *text}
    id: {name: id, in: path, required: true, schema: *text}
    upgrade: {name: Upgrade, in: header, required: true, schema: {const: cordon-stream}}

  requestBodies:
    Launch: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Launch"}}}}
    Reason: {content: {application/json: {schema: {type: object, properties: {reason: *text}}}}}

  responses:
    Failure:
      description: With a status of 4xx or 5xx
      content: {application/json: {schema: {type: object, required: [error], properties: {error: *error}}}}
    Empty: {description: Done, content: {application/json: {schema: {type: object, properties: {}}}}}
    Stream: {description: The connection now carries the frames of api.md's "Streams".}
    Sandbox: {description: The sandbox, content: {application/json: {schema: {$ref: "#/components/schemas/Sandbox"}}}}
    Sandboxes:
      description: The sandboxes
      content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Sandbox"}}}}
    Approval: {description: The approval, content: {application/json: {schema: {$ref: "#/components/schemas/Approval"}}}}
    Approvals:
      description: An array; or with `follow` a line for each, and for each change
      content:
        application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Approval"}}}
        application/jsonl: {schema: {$ref: "#/components/schemas/Approval"}}
    Provider: {description: The provider, content: {application/json: {schema: {$ref: "#/components/schemas/Provider"}}}}
    Revision: {description: The revision, content: {application/json: {schema: {$ref: "#/components/schemas/Revision"}}}}
    Token: {description: The token, content: {application/json: {schema: {$ref: "#/components/schemas/Token"}}}}
    Explanation: {description: The decision, content: {application/json: {schema: {$ref: "#/components/schemas/Explanation"}}}}
    Compiled:
      description: The policy
      content:
        application/json:
          schema:
            type: object
            required: [digest, text, notices]
            properties:
              digest: *digest
              text: {type: string, description: "What was hashed, or with `format` the export"}
              notices: *words
              obstacle: {$ref: "#/components/schemas/Error", description: One that a launch would meet}
    WorkspaceHold:
      description: The workspace's hold
      content:
        application/json:
          schema: {type: object, required: [hold], properties: {hold: {oneOf: [{$ref: "#/components/schemas/Hold"}, {type: "null"}]}}}
    Reset:
      description: The directory whose setup it was, if any
      content:
        application/json:
          schema: {type: object, required: [directory], properties: {directory: {oneOf: [*bytes, {type: "null"}]}}}

  schemas:
    Time: {type: integer, description: Milliseconds since the epoch}
    Duration: {type: string, description: "Such as 90s, 8h or 30d; at most a year"}
    Digest: {type: string, pattern: "^sha256:[0-9a-f]{64}$"}
    Hash: {type: string, pattern: "^[0-9a-f]{64}$"}
    Role: {enum: *everyone}
    Scope: {enum: [once, sandbox, project]}
    Bytes:
      description: Text, or the values of bytes that are not UTF-8
      oneOf: [*text, {type: array, items: {type: integer, minimum: 1, maximum: 255}}]
    Error:
      type: object
      required: [code, message, hint]
      properties:
        code: {type: string, description: errors.md lists them.}
        message: *text
        hint: *text
        file: *text
        line: *integer
        column: *integer
    Token:
      type: object
      required: [name, role, created, expires]
      properties:
        name: *text
        role: {$ref: "#/components/schemas/Role"}
        created: *time
        expires: {type: [integer, "null"]}
        token: {type: string, description: "The secret, only when it is made"}
    Policies:
      type: array
      items: {type: object, required: [file, text], properties: {file: *bytes, text: *bytes}}
    Stdio:
      type: object
      description: Each stream is a `pipe` by default.
      properties:
        stdin: {enum: [pipe, terminal, passed], description: "`passed` is a pipe's read end, sent as SCM_RIGHTS, so not on loopback."}
        stdout: {enum: [pipe, terminal]}
        stderr: {enum: [pipe, terminal, stdout], description: "`stdout` keeps the two in order."}
        terminal:
          type: object
          description: Its size, and optionally those fields of its termios
          properties: {rows: *integer, columns: *integer, iflag: *integer, oflag: *integer, lflag: *integer, cc: {type: array, items: *integer}}
    Launch:
      type: object
      description: >-
        A member with no description is the flag of `cordon run` with that name, as it is typed. The sandbox's
        resource limits are those of the process that connected, or on loopback the node's.
      properties:
        command: {type: array, items: *bytes, description: "The arguments. It may be empty for compile."}
        workdir: {$ref: "#/components/schemas/Bytes", description: "The caller's, as an absolute path"}
        home: {$ref: "#/components/schemas/Bytes", description: "The caller's, as an absolute path"}
        workdir_inode:
          type: integer
          description: >-
            The inode number that the caller sees there, so that the node notices a different mount namespace
        name: *text
        detach: *boolean
        policies:
          $ref: "#/components/schemas/Policies"
          description: >-
            Each `--policy` file, as the client has read it
        profile: *text
        agent: *text
        image: *text
        driver: {type: string, description: "The flag `--on`"}
        cpu: *text
        memory: *text
        pids: *text
        timeout: *text
        allow: *texts
        publish: *texts
        expose: *texts
        providers: {type: array, items: *text, description: "Each `--provider`"}
        ssh_agent: {type: boolean, description: "Forward the agent at `host_env.SSH_AUTH_SOCK`"}
        login: {type: string, description: "The name of a subscription's account"}
        worktree_of:
          $ref: "#/components/schemas/Bytes"
          description: >-
            The checkout from which the client made this worktree
        env:
          type: array
          items: *bytes
          description: >-
            `NAME=VALUE` strings: the caller's PATH, terminal and locale, and then each `--env NAME=VALUE`. They are
            stored for `start`, and later ones win.
        passed_env:
          type: array
          items: *bytes
          description: >-
            `NAME=VALUE` for each `--env NAME`. Only the names are stored.
        inherited:
          type: array
          items: *text
          description: >-
            The names in `env` that only came from the caller's environment. An image does not get them.
        host_env:
          type: object
          additionalProperties: *bytes
          description: >-
            The caller's variables that say where toolchains, Git's settings and registries are, and which proxy and
            certificates to use. They are not stored, and do not enter the sandbox as such.
        agent_env:
          type: object
          additionalProperties: *bytes
          description: >-
            The caller's values of the `variables` that /v1/agents/plan lists. Keys among them are not stored.
        umask: {type: integer, description: "The umask of the process"}
        stdio: {$ref: "#/components/schemas/Stdio", description: "The standard streams of the process"}
        check: {type: boolean, description: "For compile: judge only the policies, and not where the caller is"}
        format: {enum: [openshell], description: For compile}
        question: {$ref: "#/components/schemas/Question", description: For explain}
    Question:
      type: object
      description: About a `url`, a `command` or a `tool`
      properties:
        url: *text
        method: *text
        headers: *texts
        body: *bytes
        message: *bytes
        programs: *words
        address: *text
        caller: *text
        command: *bytes
        tool: *text
    Explanation:
      type: object
      required: [verdict, digest]
      properties:
        input:
          type: object
          description: >-
            `{host, port, programs, address}`. An inspected request adds `method`, `protocol`, the canonical `target`,
            and `operations`, each `{operation, target, fields}`.
        inputs:
          type: array
          items: *object
          description: >-
            With a `caller`, the decision input of each operation, as services.md has it
        verdict: {enum: [allow, deny, ask, audit]}
        rule: {type: [string, "null"], description: "The id that decided"}
        layer: {type: [string, "null"], description: "That rule's layer"}
        reason: *text
        ask: *boolean
        locked: *boolean
        code: {type: [string, "null"], description: "The error code of a refusal"}
        status: {type: integer, description: "The HTTP status of a refused request"}
        matcher: {description: The allow or deny rule that matched}
        inspected: {type: boolean, description: "Whether the connection's requests are read"}
        providers: {type: array, items: *text, description: "Whose secrets an allowed request may carry"}
        redacted: {type: boolean, description: "Whether a middleware reads an allowed request"}
        digest: *digest
        notices: *words
    Changes:
      type: object
      required: [widens, narrows]
      properties: {widens: *texts, narrows: *texts, relaunch: *boolean}
    Revision:
      type: object
      required: [name, digest, revision, changed, widens, narrows, relaunch, notices]
      properties:
        name: *text
        digest: *digest
        revision: *integer
        changed: *boolean
        widens: *texts
        narrows: *texts
        relaunch: *boolean
        notices: *words
        restart: {type: object, properties: {terminal: *boolean}, description: It was stopped; the client must start it.}
    Hold:
      type: object
      required: [scope, time]
      properties: {scope: *text, time: *time, reason: *text}
    Usage:
      type: [object, "null"]
      properties: {cpu_ms: *integer, memory_bytes: *integer, processes: *integer, threads: *integer}
      additionalProperties: *integer
    Sandbox:
      type: object
      required: [name, id, state, identity, command, workdir, driver, created, started, supervisor_pid, policy, enforced, setup, end]
      properties:
        name: *text
        id: *text
        state: {enum: [running, stopped]}
        identity: *text
        command: *words
        workdir: *bytes
        passed_env: *words
        agent_env: {description: Which variables its agent was lent}
        image: *text
        driver: *text
        place:
          type: object
          description: What its driver last said, unless that is `native`
          properties: {digest: *text, revision: *integer, provider_revision: *integer, details: *object, protections: *object, link: {enum: [up, down]}, error: *error}
        owner: {type: string, description: The delegate that made it}
        created: *time
        started: *time
        supervisor_pid: {type: [integer, "null"]}
        supervisor_protocol: *integer
        objects: {type: [object, "null"], description: The driver's own}
        policy:
          type: object
          description: What is stored. With providers, `provider_revision` starts at 1 and grows with each change to one.
          required: [digest, revision, provider_revision, file]
          properties: {digest: *digest, revision: *integer, provider_revision: *integer, file: *bytes}
        enforced:
          type: object
          description: >-
            What the supervisor has loaded. `status` is `pending` until the supervisor answers, and the revision
            applies when it does. It is `failed` if the supervisor refused the revision, and the previous one is then
            restored.
          required: [digest, revision, provider_revision, status]
          properties: {digest: *digest, revision: *integer, provider_revision: *integer, status: {enum: [pending, loaded, failed]}, held: *boolean, error: *error}
        setup:
          type: object
          required: [attempts, output]
          properties: {attempts: *integer, output: *text, directory: *bytes, key: *text, outcome: *text, code: *integer}
        ports:
          type: object
          description: Lists leave it out.
          properties:
            listening: {type: array, items: *port}
            published: {type: array, items: {type: object, properties: {host_port: *port, port: *port}}}
        services:
          type: array
          items: {type: object, required: [name, port], properties: {name: *text, port: *port, protocol: *text, listen: {}}}
        calls: {type: array, description: The sandboxes that it may reach}
        providers:
          type: object
          additionalProperties:
            type: object
            properties: {state: {enum: [enabled, disabled, held, removed]}, updated: *time}
        usage: {$ref: "#/components/schemas/Usage"}
        hold: {$ref: "#/components/schemas/Hold"}
        end:
          type: [object, "null"]
          required: [reason, code, time]
          properties:
            reason: {type: string, description: api.md lists them under "A sandbox".}
            code: *integer
            time: *time
            error: *error
    Receipt:
      type: object
      description: >-
        audit.md has the chain and the signature. A `launch` adds `command`, `driver`, `protections`, `admission`,
        `login` and `also_protected`. A `revision` adds `providers`; or `previous_digest`, `cause` and `changes`; or
        `failed` if it undoes one. A `hold` or `release` adds `actor` and `providers`. An `end` adds `reason`, `code`,
        `error`, `usage`, `cleanup`, `place` and `audit`, and is written once every process has ended, or after 2 s.
        `cordon run` does not wait for it, but `stop`, `wait` and `ps` do.
      required: [kind, version, sandbox, time, policy_digest, revision, provider_revision]
      properties:
        kind: {enum: [launch, revision, hold, release, end]}
        version: *integer
        sandbox: *text
        sandbox_id: *text
        time: *time
        policy_digest: *digest
        revision: *integer
        provider_revision: *integer
        sequence: *integer
        previous: {$ref: "#/components/schemas/Hash"}
        signature: *text
        key: *text
        command: *words
        driver: *text
        admission: *object
        place: *object
        protections: *object
        also_protected:
          type: array
          items: *bytes
          description: >-
            The `--policy` files, and at a later start what has come to need protecting
        login: {description: "It is there if the workload can read a login."}
        providers: *object
        previous_digest: *digest
        cause: *object
        changes: {$ref: "#/components/schemas/Changes"}
        failed: *object
        hold: {$ref: "#/components/schemas/Hold"}
        actor: *text
        reason: *text
        code: *integer
        error: *error
        usage: {$ref: "#/components/schemas/Usage", description: "Null if the supervisor was lost"}
        cleanup:
          description: >-
            Its `clean` is false if something was left, such as the cgroups counted in its `cgroups`, or if the node
            could not tell.
        audit: {type: object, properties: {sequence: *integer, uid: *text}, description: The last audit event}
    AuditEvent:
      type: object
      description: An OCSF event; audit.md has its classes.
      required: [class_uid, time, metadata]
      additionalProperties: true
    Refusal:
      type: object
      required: [subject, reason, count, time]
      properties:
        subject: *text
        reason: *text
        rule: *text
        layer: *text
        revision: *integer
        count: *integer
        time: *time
        remedy: *text
        host: *text
        port: *port
    Approval:
      type: object
      description: "`summary` and `detail` are escaped for display. All other text is raw."
      required: [id, sandbox, kind, state, subject, created, expires, asks, waiting, scopes, default_scope, summary, detail]
      properties:
        id: *text
        sandbox: *text
        sandbox_id: *text
        kind: {enum: [network, command, tool, patch, question]}
        state: {$ref: "#/components/schemas/ApprovalState"}
        subject:
          type: object
          description: >-
            By `kind`: `{host, port}` for network, `{program, argv, workdir}` for command, `{tool, input}` for tool,
            `{tool, patch}` for patch, and `{question, options}` for question.
        summary: *text
        detail: *texts
        created: *time
        expires: *time
        settled: *time
        asks: *integer
        waiting: *integer
        scopes: {type: array, items: {$ref: "#/components/schemas/Scope"}}
        default_scope: {$ref: "#/components/schemas/Scope"}
        rule: *text
        locked: *boolean
        program: *bytes
        reason: *text
        proposers: {type: array, items: *text, description: "The agents that proposed this host, and may therefore read it"}
        escalated: *boolean
        flags:
          type: array
          items: {type: object, properties: {by: *text, reason: *text, escalated: *boolean, time: *time}}
        decision:
          type: object
          properties: {approved: *boolean, scope: {$ref: "#/components/schemas/Scope"}, by: *text, answer: *text, reason: *text}
    ApprovalState: {enum: [pending, approved, rejected, expired, allowed, denied, cancelled]}
    Event:
      type: object
      description: >-
        Pass over a type that you do not know. `ready` has no other members. `gap` has `message`, and `sandbox` if it
        concerns one. All the rest have `time`, `sandbox` and `sandbox_id`, and `sandbox.removed` has no more.
        `sandbox.started`, `.revised`, `.held`, `.released` and `.ended` add `receipt`, whose `digest` is the next
        receipt's `previous`. `approval.raised`, `.changed` and `.settled` add `approval_id`, `state` as it was then,
        and `approval` as it is now, if it is still kept. `audit` adds `event`.
      required: [id, type]
      properties:
        id: *text
        type: *text
        time: *time
        sandbox: *text
        sandbox_id: *text
        message: *text
        receipt:
          type: object
          required: [kind, sequence, digest, policy_digest, revision, provider_revision]
          properties:
            kind: *text
            sequence: *integer
            digest: {$ref: "#/components/schemas/Hash"}
            policy_digest: *digest
            revision: *integer
            provider_revision: *integer
            reason: *text
            code: *integer
        approval_id: *text
        state: {$ref: "#/components/schemas/ApprovalState"}
        approval: {$ref: "#/components/schemas/Approval"}
        event: {$ref: "#/components/schemas/AuditEvent"}
    Provider:
      type: object
      required: [name, type, url, hosts, enabled, updated, variables]
      properties:
        name: *text
        type: {type: [string, "null"]}
        url: {type: [string, "null"]}
        hosts: {type: array, items: *text, description: "If it is empty, the type's hosts apply."}
        enabled: *boolean
        updated: *time
        variables: *texts
        existed: {type: boolean, description: In the answer to a PUT}
    Admission:
      type: object
      properties:
        passed: *boolean
        time: *time
        program_digest: *text
        contained: *integer
        escaped: *integer
        skipped: *integer
        errors: *integer
    FileChanges:
      type: object
      required: [name, project, changes, protected, commits]
      properties:
        name: *text
        project: *bytes
        changes:
          type: array
          items:
            type: object
            required: [path, change, type]
            properties:
              path: *bytes
              change: {enum: [added, deleted, modified]}
              type: {enum: [file, directory, link]}
              conflict:
                enum: [changed, created, deleted, replaced]
                description: What has happened to the host's file meanwhile, if anything. Only a diff without `peek` says.
        protected: {type: array, items: *bytes, description: "The protected paths that were changed, which are never applied"}
        commits: {type: boolean, description: Whether commits were made inside}
        patch_bytes: *integer
