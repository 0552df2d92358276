/** What a call can throw. */

import type { ErrorDetail } from "./models.js";
import type { Result } from "./process.js";

const CONTAINMENT_CODES = new Set([
  "baseline_changed",
  "driver_cannot_enforce",
  "driver_not_admitted",
  "driver_unavailable",
  "idmap_unavailable",
  "kernel_too_old",
  "landlock_unavailable",
  "limit_unavailable",
  "mount_failed",
  "namespace_limit",
  "policy_mismatch",
  "policy_unsupported",
  "proc_masked",
  "ptrace_disabled",
  "review_unsupported",
  "sandbox_failed",
  "seccomp_listener_taken",
  "seccomp_unavailable",
  "userns_disabled",
  "userns_restricted",
]);

/** Cordon failed or refused. `code` is stable, and `hint` says what to do next. */
export class CordonError extends Error {
  override name = "CordonError";
  readonly code: string;
  readonly hint: string;
  file?: string;
  line?: number;
  column?: number;

  constructor(code: string, message: string, hint = "", cause?: unknown) {
    super(message, cause === undefined ? {} : { cause });
    this.code = code;
    this.hint = hint;
  }
}

/** This machine or driver cannot enforce the policy, so the workload does not run. */
export class ContainmentError extends CordonError {
  override name = "ContainmentError";
}

/** From `Result.check`: the command ended with a status other than 0. */
export class CommandError extends CordonError {
  override name = "CommandError";
  readonly result: Result;

  constructor(result: Result) {
    const refused = result.refusals.map((one) => `${one.subject}: ${one.reason}`).join("; ");
    super(
      "command_failed",
      `the command ended with status ${result.code} (${result.reason})`,
      refused ? `refused: ${refused}` : "see `result.stderr`",
    );
    this.result = result;
  }
}

export function fromDetail({ code, message, hint, file, line, column }: ErrorDetail): CordonError {
  const Kind = CONTAINMENT_CODES.has(code) ? ContainmentError : CordonError;
  return Object.assign(new Kind(code, message, hint ?? ""), file && { file, line, column });
}

export function nodeLost(how = "left in the middle of its answer", cause?: unknown): CordonError {
  return new CordonError("node_lost", `the node ${how}`, "it may have acted; see node.log", cause);
}

export function tooLarge(what: string, limit: number, hint: string): CordonError {
  return new CordonError("output_too_large", `${what} has more than ${limit} bytes`, hint);
}

/** A misspelt option may be one that would have confined the workload. */
export function refuseOptions(unknown: object): void {
  for (const key of Object.keys(unknown))
    throw new CordonError("usage", `there is no option ${key}`, "see the type of the options");
}

/** Whether it is an error of Cordon's or of the system's, with one of these codes. */
export function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof Error && "code" in error && codes.includes(String(error.code));
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
