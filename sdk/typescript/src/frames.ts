/** The framing of a stream: a u32 length, a u16 type, a u16 count of descriptors, and the body. */

import { nodeLost } from "./errors.js";

const HEADER = 8;
export const CHUNK: number = 64 << 10;

export enum Frame {
  Input = 1,
  InputEnd = 2,
  Resize = 3,
  Signal = 4,
  Detach = 6,
  Started = 16,
  Stdout = 17,
  Stderr = 18,
  Terminal = 19,
  InputAck = 20,
  Exit = 22,
}

/** What a terminal shows comes as `stdout`. */
export interface Output {
  stream: "stdout" | "stderr";
  data: Buffer;
}

type Piece = string | Uint8Array;
/** Text, bytes, or pieces of them, as a readable stream gives. */
export type Source = Piece | Iterable<Piece> | AsyncIterable<Piece>;

export function words32(...values: number[]): Buffer {
  const bytes = Buffer.alloc(4 * values.length);
  for (const [index, value] of values.entries()) bytes.writeUInt32BE(value, 4 * index);
  return bytes;
}

export function frame(kind: Frame, body: Uint8Array): Buffer {
  return Buffer.concat([words32(body.length, kind << 16), body]);
}

export function asOutput(kind: Frame, data: Buffer): Output | undefined {
  if (kind === Frame.Stdout || kind === Frame.Terminal) return { stream: "stdout", data };
  return kind === Frame.Stderr ? { stream: "stderr", data } : undefined;
}

/** None is empty, or larger than CHUNK. */
export async function* chunks(source: Source): AsyncGenerator<Uint8Array> {
  const single = typeof source === "string" || source instanceof Uint8Array;
  for await (const piece of single ? [source] : source) {
    const bytes = typeof piece === "string" ? Buffer.from(piece) : piece;
    if (!(bytes instanceof Uint8Array)) throw new TypeError("input must be strings or bytes");
    for (let start = 0; start < bytes.length; start += CHUNK)
      yield bytes.subarray(start, start + CHUNK);
  }
}

/** Bytes that arrive in pieces, to be taken in other sizes. */
export class ByteQueue {
  length = 0;
  readonly #pieces: Buffer[] = [];

  add(piece: Buffer): void {
    this.#pieces.push(piece);
    this.length += piece.length;
  }

  /** There must be so many. */
  take(size: number): Buffer {
    const parts: Buffer[] = [];
    for (let left = size; left > 0; ) {
      const piece = this.#pieces.shift() as Buffer;
      if (piece.length > left) this.#pieces.unshift(piece.subarray(left));
      parts.push(piece.subarray(0, left));
      left -= piece.length;
    }
    this.length -= size;
    return parts.length === 1 ? (parts[0] as Buffer) : Buffer.concat(parts);
  }
}

export class FrameReader {
  readonly #held = new ByteQueue();
  #header: Buffer | undefined;

  get isBetweenFrames(): boolean {
    return !this.#header && this.#held.length === 0;
  }

  /** The frames that `piece` completes. */
  *read(piece: Buffer): Generator<[Frame, Buffer]> {
    this.#held.add(piece);
    while (this.#header || this.#held.length >= HEADER) {
      this.#header ??= this.#held.take(HEADER);
      const size = this.#header.readUInt32BE(0);
      const kind = this.#header.readUInt16BE(4);
      if (this.#held.length < size) return;
      this.#header = undefined;
      yield [kind, this.#held.take(size)];
    }
  }
}

export async function* replay(pieces: AsyncIterable<Buffer>): AsyncGenerator<Output> {
  const reader = new FrameReader();
  for await (const piece of pieces) {
    for (const [kind, body] of reader.read(piece)) {
      const output = asOutput(kind, body);
      if (output) yield output;
    }
  }
  if (!reader.isBetweenFrames) throw nodeLost();
}
