// How the page comes by its token.
//
// While no node runs, any local user can take its port. So a token ends with its node, and the page
// gets the next one by answering the new node's challenge with a key that is never stored or sent.
import { call, Refusal, setToken } from "./client.js";

/** @typedef {import("./types.js").Session} Session */

const ROUTE = "/v1/console/session";

/** @type {Session | undefined} */
let current;
/** @type {string | undefined} */
let code;

/** Takes the one-time code out of the address, and says whether there was one. */
export function takeCode() {
  const found = /^#code=(\w+)$/.exec(location.hash)?.[1];
  if (!found) return false;
  code = found;
  history.replaceState(null, "", "/");
  return true;
}

/** @param {Session} session */
async function prove({ session, key }) {
  /** @type {{challenge: string}} */
  const { challenge } = await call(ROUTE);
  const bytes = Uint8Array.from(key.match(/../g) ?? [], (pair) => parseInt(pair, 16));
  const message = new TextEncoder().encode(`proof\0${challenge}`);
  const method = { name: "HMAC", hash: "SHA-256" };
  const secret = await crypto.subtle.importKey("raw", bytes, method, false, ["sign"]);
  const mac = new Uint8Array(await crypto.subtle.sign(method, secret, message));
  return { session, proof: [...mac].map((byte) => byte.toString(16).padStart(2, "0")).join("") };
}

/** @returns {Promise<Session>} */
async function obtain() {
  if (code) {
    const body = { code };
    code = undefined;
    return call(ROUTE, body);
  }
  if (current) return call(ROUTE, await prove(current));
  const stored = sessionStorage.getItem("token");
  if (!stored) throw new Refusal({ code: "token_invalid", message: "the page has no token" });
  setToken(stored);
  return call(ROUTE, {});
}

export async function openSession() {
  setToken(null);
  current = await obtain();
  setToken(current.token);
  sessionStorage.setItem("token", current.token);
  return current;
}

export function hasExpired() {
  return current !== undefined && current.expires <= Date.now();
}
