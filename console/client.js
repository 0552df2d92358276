// Requests to the node that served the page.

/** @typedef {import("./types.js").Failure} Failure */

export class Refusal extends Error {
  /** @param {Failure} failure */
  constructor(failure) {
    super(failure.message);
    this.failure = failure;
  }
}

/**
 * @param {unknown} thrown
 * @returns {Failure}
 */
export function failureOf(thrown) {
  if (thrown instanceof Refusal) return thrown.failure;
  return { code: "node_unreachable", message: `the node did not answer (${thrown})` };
}

/** @type {string | null} */
let token = null;

/** @param {string | null} next */
export function setToken(next) {
  token = next;
}

/**
 * @param {string} path
 * @param {{body?: object, signal?: AbortSignal}} options With a body, it is a POST.
 */
export async function send(path, { body, signal }) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: {
      ...(token && { Authorization: `Bearer ${token}` }),
      ...(body && { "Content-Type": "application/json" }),
    },
    body: body && JSON.stringify(body),
    cache: "no-store",
    redirect: "error",
    signal,
  });
  if (!response.ok) throw new Refusal((await response.json()).error);
  return response;
}

/**
 * @template T
 * @param {string} path
 * @param {object} [body]
 * @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
export async function call(path, body, signal) {
  return (await send(path, { body, signal })).json();
}
