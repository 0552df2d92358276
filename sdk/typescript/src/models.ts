/** The node's answers, as it sends them. Times are milliseconds since the epoch. */

/** An argument or a path: its byte values where it is not UTF-8. */
export type Bytes = string | number[];
export type Scope = "once" | "sandbox" | "project";
export type ApprovalState =
  "pending" | "approved" | "rejected" | "expired" | "allowed" | "denied" | "cancelled";

export interface ErrorDetail {
  code: string;
  message: string;
  hint?: string;
  file?: string;
  line?: number;
  column?: number;
}

export interface NodeStatus {
  pid: number;
  version: string;
  running: number;
  config: Bytes;
  state: Bytes;
  run: Bytes;
  url?: string;
}

export interface Check {
  name: string;
  result: "ok" | "failed" | "absent" | "skipped";
  detail: string;
  error?: ErrorDetail;
}

export interface Driver {
  name: string;
  state: string;
  os?: string;
  error?: ErrorDetail;
}

export interface Provider {
  name: string;
  type: string | null;
  url: string | null;
  hosts: string[];
  enabled: boolean;
  updated: number;
  variables: string[];
}

export interface PolicyVersion {
  digest: string;
  revision: number;
  provider_revision: number;
}

export interface Enforced extends PolicyVersion {
  status: "pending" | "loaded" | "failed";
}

export interface End {
  reason: string;
  code: number;
  time: number;
  error?: ErrorDetail;
}

export interface Setup {
  attempts: number;
  output: string;
}

export interface Published {
  host_port: number;
  port: number;
}

export interface Ports {
  listening: number[];
  published: Published[];
}

export interface Usage {
  cpu_ms?: number;
  memory_bytes?: number;
  processes?: number;
  threads?: number;
}

export interface Hold {
  scope: string;
  time: number;
  reason?: string;
}

export interface SandboxInfo {
  name: string;
  id: string;
  state: "running" | "stopped";
  identity: string;
  command: Bytes[];
  workdir: string;
  passed_env: string[];
  driver: string;
  created: number;
  started: number;
  supervisor_pid: number | null;
  policy: PolicyVersion;
  enforced: Enforced;
  setup: Setup;
  end: End | null;
  ports?: Ports;
  image?: string;
  usage?: Usage;
  hold?: Hold;
  agent_env?: string[];
}

export interface Refusal {
  subject: string;
  reason: string;
  rule: string;
  layer: string;
  revision: number;
  count: number;
  time?: number;
  remedy?: string;
  host?: string;
  port?: number;
}

export interface Compiled {
  digest: string;
  text: string;
  notices: string[];
  obstacle?: ErrorDetail;
}

export interface Revision {
  name: string;
  digest: string;
  revision: number;
  changed: boolean;
  widens: string[];
  narrows: string[];
  relaunch?: boolean;
  notices?: string[];
}

/** One of `url`, `command` and `tool`; the rest describe a `url`. */
export interface Question {
  url?: string;
  command?: string;
  tool?: string;
  method?: string;
  headers?: string[];
  body?: string;
  message?: string;
  programs?: string[];
  address?: string;
  caller?: string;
}

export interface Explanation {
  verdict: "allow" | "deny" | "ask" | "audit";
  digest: string;
  input: Record<string, unknown>;
  rule?: string;
  layer?: string;
  reason?: string;
  code?: string;
}

export interface Decision {
  approved: boolean;
  by: string;
  scope?: Scope;
  answer?: string;
  reason?: string;
}

/** `summary` and `detail` are escaped for display. All other text is the workload's own. */
export interface Approval {
  id: string;
  sandbox: string;
  kind: "network" | "command" | "tool" | "patch" | "question";
  state: ApprovalState;
  subject: Record<string, unknown>;
  summary: string;
  detail: string[];
  created: number;
  expires: number;
  asks: number;
  waiting: number;
  scopes: Scope[];
  default_scope: Scope;
  rule?: string;
  locked?: boolean;
  program?: string;
  reason?: string;
  flags?: Record<string, unknown>[];
  escalated?: boolean;
  decision?: Decision;
}

export interface Receipt {
  kind: "launch" | "revision" | "hold" | "release" | "end";
  version: number;
  sandbox: string;
  time: number;
  policy_digest: string;
  revision: number;
  provider_revision: number;
  sequence?: number;
  previous?: string;
  signature?: string;
  driver?: string;
  protections?: Record<string, unknown>;
  previous_digest?: string;
  reason?: string;
  code?: number;
}

export interface Finding {
  code: string;
  message: string;
}

export interface Verification {
  ok: boolean;
  sandbox: string;
  key: string;
  signer: "given" | "this_node" | "unknown";
  receipts: Record<string, number>;
  audit: Record<string, number>;
  findings: Finding[];
  finding_count: number;
}

export interface Change {
  path: Bytes;
  change: "added" | "modified" | "deleted";
  type: string;
  conflict?: string | null;
}

export interface Changes {
  changes: Change[];
  protected: Bytes[];
}

export interface Diff extends Changes {
  patch: Buffer;
}

/** `digest` is the receipt's hash, which the next in its chain has as `previous`. */
export interface ReceiptSummary {
  kind: string;
  sequence: number;
  digest: string;
  policy_digest: string;
  revision: number;
  provider_revision: number;
  reason?: string;
  code?: number;
}

/** Ignore a `type` that you do not know. After a `gap`, list afresh what you keep track of. */
export interface Event {
  id: string;
  type: string;
  time?: number;
  sandbox?: string;
  sandbox_id?: string;
  receipt?: ReceiptSummary;
  approval_id?: string;
  state?: ApprovalState;
  approval?: Approval;
  event?: Record<string, unknown>;
  message?: string;
}
