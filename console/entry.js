// An audit event, cut down to what the page shows so that many fit in memory.

/** @typedef {import("./types.js").AuditEvent} AuditEvent */
/** @typedef {ReturnType<typeof entryOf>} Entry */

/** @type {Record<number, string>} */
const KINDS = {
  1001: "file",
  1007: "command",
  1008: "change",
  2004: "finding",
  3002: "call",
  4001: "connection",
  4002: "request",
  5019: "change",
};

/** @type {Record<string, string>} */
const API_KINDS = { Call: "call", "Tool Call": "tool", Update: "approval" };

/** @param {(string | undefined)[]} words */
function joined(...words) {
  return words.filter(Boolean).join(" ");
}

/**
 * @param {AuditEvent} event
 * @param {string} kind
 */
function subjectOf(event, kind) {
  const { hostname, ip = "", port } = event.dst_endpoint ?? {};
  const place = `${hostname ?? (ip.includes(":") ? `[${ip}]` : ip)}:${port}`;
  const { http_request: request, unmapped, resources } = event;
  switch (kind) {
    case "connection":
      return event.connection_info?.direction_id === 1 ? `in to port ${port}` : place;
    case "request": {
      const url = place + (request?.url?.path ?? "");
      return joined(request?.http_method, url, unmapped?.operation, unmapped?.target);
    }
    case "call":
      return joined(event.api?.operation, resources?.[0]?.name) || event.status_detail;
    case "tool":
      return resources?.[0]?.name;
    case "approval":
      return joined(resources?.[0]?.uid, event.status_detail);
    case "command":
      return event.process?.cmd_line;
    case "file":
      return joined(event.activity_name?.toLowerCase(), event.file?.path);
    default:
      return event.status_detail;
  }
}

/**
 * @param {AuditEvent} event
 * @param {string} kind
 * @returns {"allowed" | "logged" | "held" | "denied"}
 */
function verdictOf({ action, disposition, api }, kind) {
  if (action !== "Denied") return disposition === "Logged" ? "logged" : "allowed";
  return kind === "approval" && api?.operation === "ask" ? "held" : "denied";
}

/** @param {import("./types.js").Audited} audited */
export function entryOf({ sandbox, sandbox_id: id, event }) {
  const kind = KINDS[event.class_uid] ?? API_KINDS[event.activity_name ?? ""] ?? "other";
  const { process, user, app_name: app } = event.actor ?? {};
  const caller = kind === "call" ? (event.src_endpoint?.name ?? user?.uid) : undefined;
  return {
    key: `${id}-${event.metadata?.sequence ?? `at-${event.time}`}`,
    time: event.time,
    sandbox,
    kind,
    verdict: verdictOf(event, kind),
    subject: subjectOf(event, kind),
    actor: caller ?? process?.file?.path ?? user?.name ?? app ?? event.src_endpoint?.ip,
    count: event.count ?? 1,
    rule: event.firewall_rule?.name,
    layer: event.firewall_rule?.category,
    reason: event.status_detail,
    remedy: event.unmapped?.remedy,
    revision: event.policy?.version,
    digest: event.policy?.uid,
    sequence: event.metadata?.sequence,
  };
}
