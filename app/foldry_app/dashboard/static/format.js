// Numbers and times as people read them.

const digits = (n) => new Intl.NumberFormat("en", { maximumSignificantDigits: n }).format;
const three = digits(3);

export const count = new Intl.NumberFormat("en").format;
export const plural = (n, thing) => `${count(n)} ${thing}${n === 1 ? "" : "s"}`;
export const ratio = (x) => `${x.toFixed(x < 10 ? 2 : 1)}×`;
export const interval = (speedup) => `${ratio(speedup.low)} to ${ratio(speedup.high)}`;
export const error = (x) => (x && x < 1e-3 ? x.toExponential(1) : digits(2)(x));

export function duration(ms) {
  if (ms === 0) return "0";
  if (Math.abs(ms) < 1) return `${three(ms * 1000)} µs`;
  return Math.abs(ms) < 1000 ? `${three(ms)} ms` : `${three(ms / 1000)} s`;
}

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log10(n || 1) / 3), 4);
  return `${three(n / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

const relative = new Intl.RelativeTimeFormat("en", { style: "narrow" });

export function ago(time) {
  const minutes = Math.floor((Date.now() - new Date(time)) / 60000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return relative.format(-minutes, "minute");
  const hours = Math.floor(minutes / 60);
  return hours < 48 ? relative.format(-hours, "hour") : relative.format(-Math.floor(hours / 24), "day");
}
