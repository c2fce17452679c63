// Number formatting.

/** @param {number} count */
export function formatCount(count) {
  return count.toLocaleString("en-US");
}

/** @param {number} count @param {string} noun */
export function formatPlural(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} amount @param {string[]} units @param {number} ratio Of consecutive units. */
function formatScaled(amount, units, ratio) {
  let value = amount;
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= ratio;
  return `${value.toFixed(unit === 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2)} ${units[unit]}`;
}

/** @param {number} ns */
export function formatTime(ns) {
  return ns === 0 ? "0" : formatScaled(ns, ["ns", "µs", "ms", "s"], 1000);
}

/** @param {number} bytes */
export function formatBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  return formatScaled(bytes, units, 1024);
}

/** Formats an offset from the start of the recording.
 * @param {number} ns */
export function formatTimestamp(ns) {
  return `${(ns / 1e9).toFixed(3)} s`;
}

/** @param {number} part @param {number} total */
export function formatPercent(part, total) {
  return `${(total ? (100 * part) / total : 0).toFixed(1)}%`;
}

/** @param {number} oldValue @param {number} newValue */
export function formatChange(oldValue, newValue) {
  if (!oldValue) return newValue ? "new" : "";
  return `${newValue < oldValue ? "−" : "+"}${formatPercent(Math.abs(newValue - oldValue), oldValue)}`;
}
