/** A caller's options and environment, as the members of a request. */

import { isUtf8 } from "node:buffer";
import { existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { basename, isAbsolute, resolve } from "node:path";
import { CordonError, messageOf, refuseOptions } from "./errors.js";
import type { Bytes, SandboxInfo } from "./models.js";
import type { Node, Variables } from "./node.js";

/** An argument or a path. Bytes need not be UTF-8. */
export type Word = string | Uint8Array;
/** A policy as data, or as YAML. */
export type PolicyText = string | Readonly<Record<string, unknown>>;
/** `true` is 24 rows of 80 columns. */
export type Terminal = boolean | { rows: number; columns: number };

export interface Environment {
  /** A sandbox's are stored with it. */
  env?: Readonly<Record<string, string>>;
  /** Variables of yours, of which only the names are stored. */
  passEnv?: readonly string[];
}

/** The options of `cordon run`. */
export interface LaunchOptions extends Environment {
  name?: string;
  /** The current directory by default. */
  workdir?: string;
  policy?: PolicyText;
  policyFiles?: readonly string[];
  profile?: "workspace-write" | "read-only" | "review";
  allow?: readonly string[];
  providers?: readonly string[];
  publish?: readonly (number | string)[];
  expose?: readonly number[];
  agent?: string;
  /** Or an account's name. */
  login?: boolean | string;
  sshAgent?: boolean;
  image?: string;
  /** A driver. */
  on?: string;
  cpu?: number;
  /** Bytes, or as "4Gi". */
  memory?: number | string;
  pids?: number;
  /** As "90s" or "2h". */
  timeout?: string;
}

type Members = Record<string, unknown>;

const AS_TYPED = ["name", "profile", "agent", "image", "cpu", "memory", "pids", "timeout"];
const LISTS = ["allow", "providers", "publish", "expose"];

export function encode(word: Word): Bytes {
  if (typeof word === "string") return word;
  if (!(word instanceof Uint8Array)) throw new TypeError("expected a string or bytes");
  return isUtf8(word) ? Buffer.from(word).toString() : [...word];
}

/** A string is iterable too, and its letters would be taken for the items. */
export function listed<T>(items: readonly T[]): readonly T[] {
  if (Array.isArray(items)) return items;
  const hint = 'give an array, even of one; a shell line is ["sh", "-c", LINE]';
  throw new CordonError("usage", `a ${typeof items} stands where an array belongs`, hint);
}

/** A trailing * makes a name a prefix. */
function lookUp(names: readonly string[]): [string, string][] {
  const found: [string, string][] = [];
  for (const name of names) {
    const matches = name.endsWith("*")
      ? Object.getOwnPropertyNames(process.env).filter((one) => one.startsWith(name.slice(0, -1)))
      : [name];
    for (const match of matches) {
      const value = process.env[match];
      if (typeof value === "string") found.push([match, value]);
    }
  }
  return found;
}

function checkNames(names: readonly string[]): readonly string[] {
  if (listed(names).every((name) => /^[^=*\s]+$/.test(name))) return names;
  const hint = "a name has no space, '=' or '*' in it";
  throw new CordonError("usage", "that is not a variable's name", hint);
}

function entries(variables: [string, string][]): string[] {
  return variables.flatMap(([name, value]) => (value === undefined ? [] : `${name}=${value}`));
}

/** process.umask() would change it under other threads. */
export function umask(): number {
  const status = readFileSync("/proc/self/status", "utf8");
  return Number.parseInt(status.slice(status.indexOf("\nUmask:") + "\nUmask:".length), 8);
}

export function describeStdio(terminal: Terminal | undefined): Members {
  if (!terminal) return {};
  const size = terminal === true ? { rows: 24, columns: 80 } : terminal;
  return { stdin: "terminal", stdout: "terminal", stderr: "terminal", terminal: size };
}

export function describeProcess(
  names: Variables,
  { env = {}, passEnv = [] }: Environment,
): Members {
  const own = checkNames(Object.keys(env));
  const taken = lookUp([...names.terminal, ...names.process]);
  return {
    env: entries([...taken, ...Object.entries(env)]),
    passed_env: entries(lookUp(checkNames(passEnv))),
    // These name things of the host's, so an image has its own.
    inherited: taken.map(([n]) => n).filter((n) => /^(PATH$|LANG|LC_)/.test(n) && !own.includes(n)),
    umask: umask(),
  };
}

export function describeHost(names: Variables, registries = false): Record<string, string> {
  return Object.fromEntries(lookUp(registries ? [...names.host, ...names.registries] : names.host));
}

function lend(names: readonly string[]): Members {
  const lent = lookUp(names);
  return lent.length > 0 ? { agent_env: Object.fromEntries(lent) } : {};
}

/** A later start keeps the variables of the first, apart from those of its terminal. */
export function describeRestart(names: Variables, record: SandboxInfo): Members {
  return {
    ...describeProcess({ ...names, process: [] }, { passEnv: record.passed_env }),
    ...lend(record.agent_env ?? []),
    host_env: describeHost(names),
  };
}

export async function describePolicies(
  policy: PolicyText | undefined,
  files: readonly string[],
): Promise<Members[]> {
  const found: Members[] = [];
  for (const file of listed(files).map((one) => resolve(one))) {
    try {
      found.push({ file, text: encode(await readFile(file)) });
    } catch (cause) {
      const message = `cannot read the policy ${file}: ${messageOf(cause)}`;
      throw new CordonError("file_unreadable", message, "name a YAML file", cause);
    }
  }
  if (policy === undefined) return found;
  const text = typeof policy === "string" ? policy : JSON.stringify(policy); // which is YAML
  return [...found, { file: "<policy>", text }];
}

function describePlace(workdir: string): Members {
  const home = process.env.HOME ?? "";
  if (!isAbsolute(home)) {
    const hint = "set HOME: the sandbox's own home takes the same path";
    throw new CordonError("no_home", "HOME is not set to an absolute path", hint);
  }
  try {
    const real = realpathSync.native(workdir, "buffer");
    const inode = BigInt.asIntN(64, statSync(`${workdir}/`, { bigint: true }).ino);
    // A number would round a larger one, and the node would take that for another directory.
    const exact = Number.isSafeInteger(Number(inode)) ? Number(inode) : undefined;
    return { workdir: encode(real), workdir_inode: exact, home };
  } catch (cause) {
    const message = `cannot work in ${workdir}: ${messageOf(cause)}`;
    throw new CordonError("workdir_unusable", message, "name a directory that exists", cause);
  }
}

function describeFlags(flags: Members): Members {
  const members: Members = {};
  for (const [key, value] of Object.entries(flags)) {
    if (!AS_TYPED.includes(key) && !LISTS.includes(key)) refuseOptions({ [key]: value });
    if (value === undefined) continue;
    if (AS_TYPED.includes(key)) members[key] = String(value);
    else if (listed(value as unknown[]).length > 0) members[key] = (value as unknown[]).map(String);
  }
  return members;
}

function mayBeAgent({ agents, agents_directory }: Variables, program: Word = ""): boolean {
  const name = basename(Buffer.from(program).toString());
  const file = Buffer.concat([Buffer.from(agents_directory), Buffer.from(`/${name}.yaml`)]);
  return agents.includes(name.toLowerCase()) || existsSync(file);
}

export async function describeLaunch(
  node: Node,
  command: readonly Word[],
  options: LaunchOptions,
): Promise<Members> {
  const {
    workdir = ".",
    policy,
    policyFiles = [],
    env,
    passEnv,
    on,
    login,
    sshAgent,
    ...flags
  } = options;
  const policies = await describePolicies(policy, policyFiles);
  const request: Members = {
    command: listed(command).map(encode),
    ...describePlace(workdir),
    ...describeFlags(flags),
    driver: on,
    login: login === true ? "default" : login || undefined,
    ssh_agent: sshAgent || undefined,
    policies: policies.length > 0 ? policies : undefined,
  };
  const names = await node.variables();
  if (request.agent || mayBeAgent(names, command[0])) {
    const plan = await node.call<{ variables?: string[] }>("POST", "/v1/agents/plan", request);
    Object.assign(request, lend(plan.variables ?? []));
  }
  request.host_env = describeHost(names, "allow" in request);
  return Object.assign(request, describeProcess(names, { env, passEnv }));
}
