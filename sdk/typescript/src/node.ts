/** Requests to the node, each on a connection of its own, and calls of the `cordon` command. */

import { execFile } from "node:child_process";
import { request as httpRequest, type IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Connection, dialLoopback, dialSocket, loopbackPort, runDirectory } from "./dial.js";
import { CordonError, fromDetail, hasCode, nodeLost, refuseOptions } from "./errors.js";
import type { Bytes } from "./models.js";

const RETRY_PAUSES_MS = [0, 0, 5, 10, 20, 40, 80, 160];
const BUSY_PAUSE_MS = 5;
const IMAGE_WANTED = "this image is not unpacked: ";
const ROUTE_UNKNOWN = "the node has no ";
const START = ["node", "start", "--json"];

export interface ClientOptions {
  /** CORDON_HOME by default. */
  home?: string;
  /** `http://127.0.0.1:PORT`, in place of the Unix socket. CORDON_URL by default. */
  url?: string;
  /** CORDON_TOKEN by default. */
  token?: string;
  /** The `cordon` command. */
  program?: string;
}

/** The names of the caller's variables that requests take, and of the agents. */
export interface Variables {
  terminal: string[];
  process: string[];
  host: string[];
  registries: string[];
  agents: string[];
  agents_directory: Bytes;
}

interface Request {
  method: string;
  path: string;
  content: string;
  upgrade: boolean;
}

export function route(collection: string, item: string): string {
  return `/v1/${collection}/${encodeURIComponent(item)}`;
}

export function whole(response: IncomingMessage): Promise<Buffer> {
  return new Promise((done, fail) => {
    const parts: Buffer[] = [];
    response.on("data", (part) => parts.push(part));
    response.on("end", () => done(Buffer.concat(parts)));
    response.on("error", (cause) => fail(nodeLost(undefined, cause)));
  });
}

export async function* pieces(response: IncomingMessage): AsyncGenerator<Buffer> {
  try {
    yield* response;
  } catch (cause) {
    throw nodeLost(undefined, cause);
  }
}

/** Not readline, which also breaks at characters that a JSON string may hold. */
export async function* lines(response: IncomingMessage): AsyncGenerator<string> {
  let begun = "";
  for await (const piece of pieces(response.setEncoding("utf8"))) {
    const [first, ...rest] = String(piece).split("\n");
    begun += first;
    for (const next of rest) {
      yield begun;
      begun = next;
    }
  }
  if (begun) throw nodeLost();
}

/** What `cordon` would have done by itself: unpack the image, or replace an older node. */
function remedy({ code, message }: CordonError): string[] | undefined {
  if (code === "image_not_unpacked" && message.startsWith(IMAGE_WANTED))
    return ["image", "pull", "--json", "--", message.slice(IMAGE_WANTED.length)];
  return code === "not_found" && message.startsWith(ROUTE_UNKNOWN) ? START : undefined;
}

function refusal(body: Buffer): CordonError {
  try {
    return fromDetail(JSON.parse(body.toString()).error);
  } catch {
    return nodeLost("gave an answer that this version does not understand");
  }
}

export class Node {
  readonly #home: string | undefined;
  readonly #url: string | undefined;
  readonly #token: string | undefined;
  readonly #program: string;
  readonly #port: number | undefined;
  #variables: Variables | undefined;
  #starting: Promise<unknown> | undefined;

  constructor({ home, url, token = process.env.CORDON_TOKEN, program, ...unknown }: ClientOptions) {
    refuseOptions(unknown);
    home ||= process.env.CORDON_HOME;
    this.#home = home ? resolve(home) : undefined;
    this.#url = url || process.env.CORDON_URL || undefined;
    this.#port = this.#url ? loopbackPort(this.#url) : undefined;
    this.#program = program ?? "cordon";
    this.#token = token?.trim();
    // An empty one must not be taken for a person.
    if (this.#token !== undefined && !/^[!-~]+$/.test(this.#token))
      throw new CordonError("token_invalid", "that is no token", "see `cordon token create`");
  }

  async variables(): Promise<Variables> {
    this.#variables ??= await this.call<Variables>("GET", "/v1/variables");
    return this.#variables;
  }

  async call<T>(method: string, path: string, body?: object): Promise<T> {
    return JSON.parse((await whole(await this.open(method, path, body))).toString());
  }

  open(method: string, path: string, body?: object): Promise<IncomingMessage> {
    return this.#ask({ method, path, content: body ? JSON.stringify(body) : "", upgrade: false });
  }

  /** The connection, once it carries frames. */
  async stream(path: string, body: object): Promise<Socket> {
    const content = JSON.stringify(body);
    return (await this.#ask({ method: "POST", path, content, upgrade: true })).socket;
  }

  /** Runs `cordon` for work that is done on the caller's side, and gives its JSON. */
  async command<T>(...words: string[]): Promise<T> {
    const settings = { CORDON_HOME: this.#home, CORDON_URL: this.#url, CORDON_TOKEN: this.#token };
    const options = { env: { ...process.env, ...settings }, maxBuffer: Infinity };
    const { failure, stdout, stderr } = await new Promise<{
      failure: Error | null;
      stdout: string;
      stderr: string;
    }>((done) => {
      execFile(this.#program, words, options, (failure, stdout, stderr) =>
        done({ failure, stdout, stderr }),
      ).stdin?.end();
    });
    if (failure && "syscall" in failure) {
      const hint = "install Cordon, and put it on PATH or give `program`";
      throw new CordonError("cordon_missing", `cannot run ${this.#program}`, hint, failure);
    }
    const report = stdout ? JSON.parse(stdout) : undefined;
    if (report?.error) throw fromDetail(report.error);
    if (failure && !report) throw new CordonError("internal", `${this.#program} failed`, stderr);
    return report;
  }

  async #ask(request: Request): Promise<IncomingMessage> {
    try {
      return await this.#insist(request);
    } catch (error) {
      const words = error instanceof CordonError && remedy(error);
      if (!words) throw error;
      await this.command(...words);
      return this.#insist(request);
    }
  }

  async #insist(request: Request): Promise<IncomingMessage> {
    for (const pause of RETRY_PAUSES_MS) {
      if (pause) await sleep(pause);
      const socket = await this.#connect();
      const response = socket ? await this.#exchange(socket, request) : await this.#start();
      if (!response) continue;
      const status = response.statusCode ?? 0;
      if (status < 300) return response;
      const body = await whole(response);
      if (status !== 503) throw refusal(body); // else it did nothing, and makes way for another
    }
    throw new CordonError("node_failed", "the node did not stay up", "see node.log");
  }

  /** Nothing if there is no node, and one can be started. */
  async #connect(): Promise<Connection | undefined> {
    if (this.#port) return dialLoopback(this.#port);
    for (;;) {
      const found = await dialSocket(runDirectory(this.#home));
      if (found !== "busy") return found === "absent" ? undefined : found;
      await sleep(BUSY_PAUSE_MS);
    }
  }

  async #start(): Promise<undefined> {
    this.#starting ??= this.command(...START).finally(() => {
      this.#starting = undefined;
    });
    await this.#starting;
  }

  /** Nothing if it is safe to send the request again: a command must not run twice. */
  #exchange(socket: Connection, request: Request): Promise<IncomingMessage | undefined> {
    const { method, path, content, upgrade } = request;
    const headers = {
      Host: this.#port ? `127.0.0.1:${this.#port}` : "cordon",
      ...(this.#token && { Authorization: `Bearer ${this.#token}` }),
      ...(upgrade ? { Connection: "Upgrade", Upgrade: "cordon-stream" } : { Connection: "close" }),
      "Content-Type": "application/json",
      "Content-Length": Buffer.byteLength(content),
    };
    return new Promise((done, fail) => {
      httpRequest({ method, path, headers, createConnection: () => socket })
        .on("response", done)
        .on("upgrade", (response, _, early) => {
          if (early.length > 0) socket.unshift(early);
          done(response);
        })
        .on("error", (cause) => {
          // A Unix socket that is closed with bytes unread resets its peer.
          const unread = !this.#port && "syscall" in cause && hasCode(cause, "ECONNRESET");
          if (unread || socket.writeFailed || method === "GET") done(undefined);
          else fail(nodeLost("closed the connection without answering", cause));
        })
        .end(content);
    });
  }
}
