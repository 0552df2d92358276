// What the page reads of the node's answers (docs/api.md), and what its views have in common.

/** Text, or the values of bytes that are not UTF-8. */
export type Bytes = string | number[];

export interface Failure {
  code: string;
  message: string;
  hint?: string;
}

export interface Changes {
  widens: string[];
  narrows: string[];
}

export type Scope = "once" | "sandbox" | "project";

export interface Approval {
  id: string;
  sandbox: string;
  kind: "network" | "command" | "tool" | "patch" | "question";
  state: "pending" | "approved" | "rejected" | "expired" | "allowed" | "denied" | "cancelled";
  subject: { options?: Bytes[] };
  summary: string;
  detail: string[];
  created: number;
  expires: number;
  waiting: number;
  scopes: Scope[];
  default_scope: Scope;
  rule?: string;
  locked?: boolean;
  program?: Bytes;
  escalated?: boolean;
  flags?: { by: string; reason: string; escalated: boolean }[];
  settled?: number;
  decision?: { scope?: Scope; by: string };
}

export interface Hold {
  time: number;
  reason?: string;
}

export interface Sandbox {
  name: string;
  id: string;
  state: string;
  identity: string;
  command?: Bytes[];
  workdir?: Bytes;
  driver?: string;
  started: number;
  policy: { digest: string; revision: number };
  enforced: { status: string; error?: Failure };
  usage?: { cpu_ms: number; memory_bytes: number; processes: number } | null;
  services?: { name: string; port: number; protocol?: string }[];
  providers?: Record<string, { state: string }>;
  hold?: Hold;
  end: { reason: string; code: number; time: number; error?: Failure } | null;
}

export interface Receipt {
  kind: string;
  sequence?: number;
  time: number;
  revision: number;
  policy_digest: string;
  previous?: string;
  driver?: string;
  actor?: string;
  reason?: string;
  code?: number;
  failed?: unknown;
  changes?: Changes;
  cause?: { kind: string; approval?: string; actor?: string; files?: Bytes[] };
}

export interface AuditEvent {
  class_uid: number;
  time: number;
  activity_name?: string;
  action?: string;
  disposition?: string;
  status_detail?: string;
  count?: number;
  metadata?: { sequence?: number };
  policy?: { uid: string; version: string };
  firewall_rule?: { name: string; category: string };
  actor?: {
    app_name?: string;
    process?: { file?: { path: string } };
    user?: { name?: string; uid?: string };
  };
  connection_info?: { direction_id: number };
  src_endpoint?: { name?: string; ip?: string };
  dst_endpoint?: { hostname?: string; ip?: string; port?: number };
  http_request?: { http_method?: string; url?: { path: string } };
  api?: { operation: string };
  resources?: { name?: string; uid?: string }[];
  process?: { cmd_line?: string };
  file?: { path: string };
  unmapped?: { remedy?: string; operation?: string; target?: string };
}

export interface Audited {
  sandbox: string;
  sandbox_id: string;
  event: AuditEvent;
}

export interface NodeEvent extends Partial<Audited> {
  id: string;
  type: string;
  message?: string;
  approval_id?: string;
  approval?: Approval;
}

export interface Call {
  from: string;
  to: string;
  kind: "sandbox" | "host";
  allowed: number;
  denied: number;
}

export interface Check {
  name: string;
  result: "ok" | "skipped" | "absent" | "failed";
  detail: string;
  error?: Failure;
}

export interface Session {
  token: string;
  expires: number;
  session: string;
  key: string;
}

export type Keys = Record<string, (event: KeyboardEvent) => void>;

export interface View {
  /** Of its section in index.html. */
  id: string;
  keys: Keys;
  /** The keys, separated by spaces, and what they do. */
  legend: [string, string][];
  /** `name` is the sandbox in the address, if there is one. */
  enter?(name: string): void;
  /** Called while the view is in sight and the node in reach, and again after `period` ms. */
  refresh(): Promise<void>;
  period: number;
  /** Called when either of those ends. */
  rest?(): void;
}
