/** Finding the node, and connecting to it. */

import { once } from "node:events";
import { closeSync, constants, fstatSync, lstatSync, openSync } from "node:fs";
import { Socket, type SocketConnectOpts } from "node:net";
import { isAbsolute, join } from "node:path";
import { CordonError, hasCode, messageOf } from "./errors.js";

const LOOPBACK_URL = /^http:\/\/(?:127\.0\.0\.1|localhost):(\d{1,5})\/?$/;

export function loopbackPort(url: string): number {
  const port = Number(LOOPBACK_URL.exec(url)?.[1]);
  if (port > 0 && port < 65536) return port;
  throw new CordonError("usage", "that is not a node's URL", "write http://127.0.0.1:PORT");
}

export function runDirectory(home: string | undefined): string {
  if (home) return join(home, "run");
  const { XDG_STATE_HOME = "", HOME = "" } = process.env;
  if (isAbsolute(XDG_STATE_HOME)) return join(XDG_STATE_HOME, "cordon/run");
  if (isAbsolute(HOME)) return join(HOME, ".local/state/cordon/run");
  throw new CordonError("no_home", "HOME is not set to an absolute path", "set it, or give `home`");
}

type Written = (error?: Error | null) => void;

/** A plain socket is destroyed when a write fails, and with it the last that its peer had said. */
export class Connection extends Socket {
  writeFailed = false;

  override _write(chunk: unknown, encoding: BufferEncoding, done: Written): void {
    super._write(chunk, encoding, this.#noting(done));
  }

  override _writev(chunks: { chunk: unknown; encoding: BufferEncoding }[], done: Written): void {
    super._writev?.(chunks, this.#noting(done));
  }

  #noting(done: Written): Written {
    return (error) => {
      this.writeFailed ||= Boolean(error);
      done();
    };
  }
}

async function dial(options: SocketConnectOpts): Promise<Connection> {
  const socket = new Connection().connect(options);
  await once(socket, "connect");
  return socket;
}

function unreachable(place: string, hint: string, cause: unknown): CordonError {
  const message = `cannot reach the node at ${place}: ${messageOf(cause)}`;
  return new CordonError("node_unreachable", message, hint, cause);
}

export async function dialLoopback(port: number): Promise<Connection> {
  try {
    return (await dial({ host: "127.0.0.1", port })).setNoDelay();
  } catch (cause) {
    throw unreachable(`127.0.0.1:${port}`, "see `listen` in node.yaml", cause);
  }
}

/** "absent" if there is no node, and "busy" if its queue of connections is full. */
export async function dialSocket(run: string): Promise<Connection | "absent" | "busy"> {
  let directory: number | undefined;
  try {
    directory = openSync(run, constants.O_RDONLY | constants.O_DIRECTORY);
    const path = `/proc/self/fd/${directory}/node.sock`; // its own may be too long to dial
    // A request carries variables and keys, so another user's listener must not get it.
    // Node.js cannot ask who is at the other end, but a socket's file belongs to who bound it.
    for (const { uid } of [fstatSync(directory), lstatSync(path)]) {
      if (uid === process.geteuid?.()) continue;
      const message = `the node in ${run} belongs to user ${uid}, not to you`;
      throw new CordonError("node_foreign", message, "use a directory of your own");
    }
    return await dial({ path });
  } catch (cause) {
    if (cause instanceof CordonError) throw cause;
    // A reset is from a node that ended with this connection in its queue. Nothing was sent.
    if (hasCode(cause, "ENOENT", "ECONNREFUSED", "ECONNRESET")) return "absent";
    if (hasCode(cause, "EAGAIN")) return "busy";
    throw unreachable(run, "check that it is yours", cause);
  } finally {
    if (directory !== undefined) closeSync(directory);
  }
}
