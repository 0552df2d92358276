/** Answers that go on arriving. */

/** An iterator that holds a connection. `close`, or leaving a loop over it, ends the iteration. */
export class Feed<T> implements AsyncIterableIterator<T>, Disposable {
  readonly #items: AsyncIterator<T>;
  readonly #release: () => void;
  #closed = false;

  /** @internal */
  constructor(items: AsyncIterator<T>, release: () => void) {
    this.#items = items;
    this.#release = release;
  }

  async next(): Promise<IteratorResult<T, undefined>> {
    try {
      const step = this.#closed ? undefined : await this.#items.next();
      if (step && !step.done) return step;
    } catch (error) {
      if (!this.#closed) {
        this.close();
        throw error;
      }
    }
    return this.return();
  }

  async return(): Promise<IteratorResult<T, undefined>> {
    this.close();
    return { done: true, value: undefined };
  }

  close(): void {
    this.#closed = true;
    this.#release();
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
