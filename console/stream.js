// The node's event stream. EventSource cannot send a token, so this reads the body itself.
import { send } from "./client.js";

/** The node sends a comment every 15 s. */
const SILENCE_MS = 40_000;

/**
 * Gives the events as they arrive, several at a time, until the stream ends or falls silent.
 * @param {Record<string, string>} query
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<import("./types.js").NodeEvent[]>}
 */
export async function* events(query, signal) {
  const own = new AbortController();
  const watch = () => setTimeout(() => own.abort(), SILENCE_MS);
  let watchdog = watch();
  try {
    const words = Object.entries(query).map(([name, value]) =>
      value ? `${name}=${encodeURIComponent(value)}` : name,
    );
    const either = AbortSignal.any([signal, own.signal]);
    const { body } = await send(`/v1/events?${words.join("&")}`, { signal: either });
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = ""; ; ) {
      const { value } = (await reader?.read()) ?? {};
      if (value === undefined) return;
      clearTimeout(watchdog);
      watchdog = watch();
      const rows = value.split("\n");
      rows[0] = rest + rows[0];
      rest = rows.pop() ?? "";
      yield rows.filter((row) => row.startsWith("data: ")).map((row) => JSON.parse(row.slice(6)));
    }
  } finally {
    clearTimeout(watchdog);
    own.abort();
  }
}
