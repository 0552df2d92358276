/**
 * A running sandbox's files, as far as its policy grants them.
 *
 * A single file travels as an archive of one entry. Trees are left to `cordon cp`, so that one
 * program unpacks what a sandbox sends, and nothing here writes to the host's disk.
 */

import { CordonError, hasCode, tooLarge } from "./errors.js";
import { Feed } from "./feed.js";
import { ByteQueue, CHUNK, chunks, type Output, type Source, words32 } from "./frames.js";
import { encode, umask, type Word } from "./launch.js";
import { type Node, route } from "./node.js";
import { MAX_OUTPUT, Process } from "./process.js";

const MAGIC = "cordon archive 1\n"; // then the type, the mode and the name's length, 0
const MAX_LINKS = 40;
const MAX_TARGET = 4096;
const MAX_COMPLAINT = 4096;
const SLASH = 0x2f;
const HINT = "check the path, and that the sandbox's policy grants it";

/** Absolute, so that it is taken for neither a sandbox's nor an option. */
function local(path: string): string {
  if (!path)
    throw new CordonError("usage", "the path is empty", 'write "." for the current directory');
  return path.startsWith("/") ? path : `${process.cwd()}/${path}`;
}

async function* pack(content: Source, mode: number): AsyncGenerator<Buffer> {
  yield Buffer.concat([Buffer.from(`${MAGIC}f`), words32(mode, 0)]);
  for await (const chunk of chunks(content)) yield Buffer.concat([words32(chunk.length), chunk]);
  yield words32(0);
}

function checkStatus(code: number, complaint: Buffer): void {
  if (code === 0) return;
  const [said = ""] = complaint.toString("utf8", 0, MAX_COMPLAINT).split("\n", 1);
  const shown = said.replace(/\p{C}/gu, (one) => `\\u{${one.codePointAt(0)?.toString(16)}}`);
  throw new CordonError("copy_failed", `in the sandbox: ${shown || `status ${code}`}`, HINT);
}

function malformed(): CordonError {
  const message = "the other side of the copy sent something that is not an archive";
  return new CordonError("archive_invalid", message, "do not trust what was read so far");
}

/** What a sandbox sends. The workload may have had a hand in it. */
class Archive {
  readonly #process: Process;
  readonly #output: AsyncIterator<Output>;
  readonly #held = new ByteQueue();
  #complaint = Buffer.alloc(0);

  constructor(process: Process) {
    this.#process = process;
    this.#output = process[Symbol.asyncIterator]();
  }

  async kind(): Promise<string> {
    const magic = (await this.#take(MAGIC.length)).toString();
    const kind = (await this.#take(1)).toString();
    await this.#number(); // the mode
    if (magic !== MAGIC || !"fld".includes(kind) || (await this.#number()) !== 0) throw malformed();
    return kind;
  }

  async target(): Promise<Buffer> {
    const length = await this.#number();
    if (length > MAX_TARGET) throw malformed();
    return this.#take(length);
  }

  async *content(): AsyncGenerator<Buffer> {
    for (let run = await this.#number(); run > 0; run = await this.#number())
      for (let left = run; left > 0; left -= CHUNK) yield await this.#take(Math.min(left, CHUNK));
    if (this.#held.length > 0 || (await this.#fill())) throw malformed();
  }

  async #number(): Promise<number> {
    return (await this.#take(4)).readUInt32BE();
  }

  async #take(size: number): Promise<Buffer> {
    while (this.#held.length < size)
      if (!(await this.#fill()))
        throw new CordonError("archive_truncated", "the copy was cut short", "read it again");
    return this.#held.take(size);
  }

  async #fill(): Promise<boolean> {
    for (let step = await this.#output.next(); !step.done; step = await this.#output.next()) {
      const { stream, data } = step.value;
      if (stream === "stdout") {
        this.#held.add(data);
        return true;
      }
      this.#complaint = Buffer.concat([this.#complaint, data]).subarray(0, MAX_COMPLAINT);
    }
    checkStatus((await this.#process.wait()).code, this.#complaint);
    return false;
  }
}

/** A relative path in the sandbox starts at its working directory, and `~` is its home. */
export class Files {
  readonly #node: Node;
  readonly #sandbox: string;

  /** @internal */
  constructor(node: Node, sandbox: string) {
    this.#node = node;
    this.#sandbox = sandbox;
  }

  async read(path: Word, { maxSize = MAX_OUTPUT }: { maxSize?: number } = {}): Promise<Buffer> {
    const parts: Buffer[] = [];
    let size = 0;
    for await (const part of await this.stream(path)) {
      parts.push(part);
      size += part.length;
      if (size > maxSize) throw tooLarge("the file", maxSize, "use `stream`, or raise `maxSize`");
    }
    return Buffer.concat(parts);
  }

  /** A file's content, in pieces. Links are followed, within the sandbox. */
  async stream(path: Word): Promise<Feed<Buffer>> {
    let place: Buffer = Buffer.from(path);
    for (let links = 0; links < MAX_LINKS; links++) {
      const process = await this.#begin("out", place);
      const archive = new Archive(process);
      try {
        const kind = await archive.kind();
        if (kind === "f") return new Feed(archive.content(), () => process.close());
        if (kind !== "l")
          throw new CordonError("copy_failed", "that is a directory", "use `download`");
        const target = await archive.target();
        const parent = place.subarray(0, target[0] === SLASH ? 0 : place.lastIndexOf(SLASH) + 1);
        place = Buffer.concat([parent, target]);
      } catch (error) {
        process.close();
        throw error;
      }
      process.close();
    }
    throw new CordonError("copy_failed", "there are too many symbolic links", HINT);
  }

  /** Replaces the file, or if that fails leaves it as it was. `mode` is for a new one. */
  async write(
    path: Word,
    content: Source,
    { mode = 0o666 }: { mode?: number } = {},
  ): Promise<void> {
    const process = await this.#begin("in", path);
    // Told that the archive ends early, the other side removes what it has made.
    const [written] = await Promise.allSettled([process.write(pack(content, mode))]);
    await process.endInput();
    const { code, stderr } = await process.wait();
    if (written.status === "rejected" && !(code && hasCode(written.reason, "input_closed")))
      throw written.reason;
    checkStatus(code, stderr);
  }

  /** Copies a file or a tree in, as `cp -R` would. */
  async upload(source: string, destination: string): Promise<void> {
    await this.#node.command("cp", "--json", local(source), `${this.#sandbox}:${destination}`);
  }

  /** Copies a file or a tree out, as `cp -R` would. Nothing is written through a link. */
  async download(source: string, destination: string): Promise<void> {
    await this.#node.command("cp", "--json", `${this.#sandbox}:${source}`, local(destination));
  }

  async #begin(direction: "in" | "out", path: Word): Promise<Process> {
    const request = { direction, path: encode(path), name: ".", umask: umask() };
    const target = `${route("sandboxes", this.#sandbox)}/copy`;
    return new Process(await this.#node.stream(target, request));
  }
}
