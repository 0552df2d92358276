// Numbers and times as a person reads them.

const grouped = new Intl.NumberFormat("en");

/** @param {number} value */
export function number(value) {
  return grouped.format(value);
}

/**
 * @param {number} count
 * @param {string} one
 * @param {string} [many]
 */
export function counted(count, one, many = `${one}s`) {
  return `${number(count)} ${count === 1 ? one : many}`;
}

/** @param {number} bytes */
export function size(bytes) {
  const mebibytes = bytes / 2 ** 20;
  return mebibytes < 1024 ? `${mebibytes.toFixed(1)} MiB` : `${(mebibytes / 1024).toFixed(1)} GiB`;
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} d`;
}

/** @param {number} value */
function two(value) {
  return String(value).padStart(2, "0");
}

/**
 * The local date and time.
 * @param {number} time
 */
export function moment(time) {
  const at = new Date(time);
  const day = [at.getFullYear(), at.getMonth() + 1, at.getDate()].map(two).join("-");
  return `${day} ${[at.getHours(), at.getMinutes(), at.getSeconds()].map(two).join(":")}`;
}

/**
 * The same, shorter: without the year, and today without the date.
 * @param {number} time
 */
export function clock(time) {
  const full = moment(time);
  return moment(Date.now()).startsWith(full.slice(0, 10)) ? full.slice(11) : full.slice(5, 16);
}

/** @param {import("./types.js").Bytes} value */
export function text(value) {
  if (typeof value === "string") return value;
  const spelled = (/** @type {number} */ byte) =>
    byte < 0x80 ? String.fromCharCode(byte) : `\\x${byte.toString(16)}`;
  return value.map(spelled).join("");
}

/** @param {import("./types.js").Bytes[]} words */
export function commandLine(words) {
  const quoted = (/** @type {string} */ word) =>
    /^[\w+=/.,:@%-]+$/.test(word) ? word : JSON.stringify(word);
  return words.map(text).map(quoted).join(" ");
}
