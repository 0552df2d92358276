/** One process in a sandbox, over the frames of a stream. */

import type { Socket } from "node:net";
import { constants } from "node:os";
import { CommandError, CordonError, fromDetail, tooLarge } from "./errors.js";
import {
  asOutput,
  CHUNK,
  chunks,
  Frame,
  FrameReader,
  frame,
  type Output,
  type Source,
  words32,
} from "./frames.js";
import type { ErrorDetail, Refusal } from "./models.js";

const INPUT_WINDOW = 256 << 10;
const BACKLOG = 1 << 20; // of output that nobody has taken; then the process waits
const TIMED_OUT = 124;
const KILLED = 128 + constants.signals.SIGKILL;
const LONGEST_TIMER_MS = 2 ** 31 - 1; // a longer one would go off at once
const NO_BODY = Buffer.alloc(0);
export const MAX_OUTPUT: number = 64 << 20;

export interface Started {
  name: string;
  id: string;
  terminal: boolean;
  notices?: string[];
}

interface Exit {
  code: number;
  reason: string;
  refusals?: Refusal[];
  error?: ErrorDetail;
}

export interface Result {
  /** As a shell's: 128 + N for a signal, and 124 at a time limit. */
  readonly code: number;
  /** "exit", "timeout", "stopped", "wall_time", "memory" and so on. */
  readonly reason: string;
  readonly stdout: Buffer;
  readonly stderr: Buffer;
  /** `stdout` as UTF-8. */
  readonly text: string;
  /** In the sandbox, while the command ran. After `exec`, only if the status is not 0. */
  readonly refusals: Refusal[];
  readonly sandbox: string;
  readonly notices: string[];
  /** Throws a CommandError unless the status is 0. */
  check(): Result;
}

/** @internal */
export function alarm(ms: number | undefined, ring: () => void): NodeJS.Timeout | undefined {
  return ms === undefined ? undefined : setTimeout(ring, Math.min(ms, LONGEST_TIMER_MS));
}

/** Iterate over it for its output. It waits for a slow reader, and `write` waits for it. */
export class Process implements AsyncIterable<Output>, Disposable {
  readonly #socket: Socket;
  readonly #owned: boolean;
  readonly #refusals: (() => Promise<Refusal[]>) | undefined;
  readonly #output: Output[] = [];
  readonly #waiters: (() => void)[] = [];
  #writing: Promise<unknown> = Promise.resolve();
  #backlog = 0;
  #unacknowledged = 0;
  #inputEnded = false;
  #started: Started | undefined;
  #exit: Exit | undefined;
  #failure: unknown;
  #alarm: NodeJS.Timeout | undefined;
  #expired = false;
  #result: Promise<Result> | undefined;

  /** @internal */
  constructor(
    socket: Socket,
    options: { owned?: boolean; refusals?: () => Promise<Refusal[]> } = {},
  ) {
    this.#socket = socket;
    this.#owned = options.owned ?? true;
    this.#refusals = options.refusals;
    const reader = new FrameReader();
    let cause: Error | undefined;
    const receive = (piece: Buffer) => {
      for (const [kind, body] of reader.read(piece)) this.#take(kind, body);
      if (this.#backlog >= BACKLOG) socket.pause();
      this.#wake();
    };
    socket.on("data", receive);
    socket.on("error", (error) => {
      cause = error;
    });
    socket.on("close", () => {
      socket.off("data", receive); // a reset may overtake what was read during a pause
      for (let piece = socket.read(); piece; piece = socket.read()) receive(piece);
      if (!this.#isRunning) return;
      const message = "the connection to the sandbox ended before the command did";
      this.#abandon(new CordonError("stream_lost", message, "inspect the sandbox", cause));
    });
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Output, void> {
    for (;;) {
      await this.#until(() => this.#output.length > 0);
      const output = this.#output.shift();
      if (!output) return;
      this.#backlog -= output.data.length;
      if (this.#backlog < BACKLOG) this.#socket.resume();
      yield output;
    }
  }

  /** Throws `input_closed` if the process ends before it has taken all. */
  write(data: Source): Promise<void> {
    return this.#inTurn(async () => {
      for await (const chunk of chunks(data)) {
        await this.#until(() => this.#unacknowledged + CHUNK <= INPUT_WINDOW);
        if (this.#exit || this.#inputEnded) {
          const hint = "`wait` gives its status";
          throw new CordonError("input_closed", "the process takes no more input", hint);
        }
        this.#unacknowledged += chunk.length;
        this.#send(Frame.Input, chunk);
      }
    });
  }

  /** Closes standard input, after earlier writes. On a terminal, types the end-of-file character. */
  endInput(): Promise<void> {
    return this.#inTurn(async () => {
      this.#inputEnded = !this.#started?.terminal;
      this.#send(Frame.InputEnd);
    });
  }

  signal(name: NodeJS.Signals, { group = false }: { group?: boolean } = {}): void {
    const number = constants.signals[name];
    if (!number) throw new CordonError("usage", `there is no signal ${name}`, 'write "SIGTERM"');
    this.#send(Frame.Signal, words32(number, Number(group)));
  }

  /** Kills its process group. */
  kill(): void {
    this.signal("SIGKILL", { group: true });
  }

  resize(rows: number, columns: number): void {
    this.#send(Frame.Resize, words32(rows, columns));
  }

  /** Waits for the end. The result has the output that was not taken before. */
  wait({ maxOutput = MAX_OUTPUT }: { maxOutput?: number } = {}): Promise<Result> {
    this.#result ??= this.#collect(maxOutput).finally(() => this.close());
    return this.#result;
  }

  /** Kills it, if it still runs. One that was only attached to goes on. */
  close(): void {
    if (this.#isRunning)
      this.#abandon(new CordonError("stream_lost", "the process was closed", "wait for it first"));
  }

  [Symbol.dispose](): void {
    this.close();
  }

  /** @internal Drops what a setup prints meanwhile; the sandbox's record has that. */
  async awaitStart(): Promise<Started> {
    await this.#until(() => {
      if (this.#started) return true;
      this.#output.length = this.#backlog = 0;
      this.#socket.resume();
      return false;
    });
    if (this.#started) return this.#started;
    throw fromDetail(this.#exit?.error ?? { code: "not_running", message: "it never started" });
  }

  /** @internal */
  limit(timeoutMs: number | undefined): void {
    if (!this.#isRunning) return;
    this.#alarm = alarm(timeoutMs, () => {
      this.#expired = true;
      this.kill();
    });
  }

  /** @internal */
  feed(source: Source): void {
    this.write(source).then(
      () => this.endInput(),
      (error) => this.#abandon(error), // an end of input would pass a part off as the whole
    );
  }

  get #isRunning(): boolean {
    return !this.#exit && !this.#failure;
  }

  async #collect(maxOutput: number): Promise<Result> {
    const kept = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
    let size = 0;
    for await (const { stream, data } of this) {
      kept[stream].push(data);
      size += data.length;
      if (size > maxOutput)
        throw tooLarge("the output", maxOutput, "use `spawn`, or raise `maxOutput`");
    }
    const { code, reason, refusals, error } = this.#exit as Exit;
    if (error) throw fromDetail(error);
    const expired = this.#expired && code === KILLED;
    const result: Result = {
      code: expired ? TIMED_OUT : code,
      reason: expired ? "timeout" : reason,
      stdout: Buffer.concat(kept.stdout),
      stderr: Buffer.concat(kept.stderr),
      refusals: refusals ?? (code === 0 ? undefined : await this.#refusals?.()) ?? [],
      sandbox: this.#started?.name ?? "",
      notices: this.#started?.notices ?? [],
      get text() {
        return result.stdout.toString();
      },
      check() {
        if (code !== 0) throw new CommandError(result);
        return result;
      },
    };
    return result;
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const turn = this.#writing.then(work);
    this.#writing = turn.catch(() => {});
    return turn;
  }

  /** Returns once `enough`, or the process has ended. */
  async #until(enough: () => boolean): Promise<void> {
    while (!enough() && !this.#exit) {
      if (this.#failure) throw this.#failure;
      await new Promise<void>((wake) => this.#waiters.push(wake));
    }
  }

  #wake(): void {
    for (const wake of this.#waiters.splice(0)) wake();
  }

  #send(kind: Frame, body: Uint8Array = NO_BODY): void {
    if (this.#socket.writable) this.#socket.write(frame(kind, body));
  }

  #abandon(reason: unknown): void {
    if (!this.#isRunning) return;
    this.#failure = reason;
    clearTimeout(this.#alarm);
    if (this.#owned) this.kill();
    else this.#send(Frame.Detach);
    this.#socket.end(() => this.#socket.destroy());
    this.#wake();
  }

  #take(kind: Frame, body: Buffer): void {
    if (!this.#isRunning) return;
    const output = asOutput(kind, body);
    if (output) {
      this.#output.push(output);
      this.#backlog += body.length;
    } else if (kind === Frame.InputAck) {
      this.#unacknowledged -= body.readUInt32BE();
    } else if (kind === Frame.Started) {
      this.#started = JSON.parse(body.toString());
    } else if (kind === Frame.Exit) {
      this.#exit = JSON.parse(body.toString());
      clearTimeout(this.#alarm);
      this.#socket.destroy();
    }
  }
}
