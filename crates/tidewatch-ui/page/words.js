// Formats numbers, sizes, durations and times for display.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
export const count = (value) => Math.round(value).toLocaleString("en");

/** @param {number} value */
export const brief = (value) => compact.format(value < 10 ? Math.round(value * 100) / 100 : value);

/**
 * @param {number} amount
 * @param {string} noun
 */
export const plural = (amount, noun) => (amount === 1 ? noun : `${noun}s`);

/** @param {number} share */
export const percent = (share) => `${Math.round(share * 100)}%`;

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, size)) / 3));
  return `${Number((size / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @param {number} millis */
export function duration(millis) {
  if (millis < 999.5) return `${Number(Math.max(0, millis).toPrecision(millis < 10 ? 2 : 3))}ms`;
  if (millis < 9950) return `${Number((millis / 1000).toFixed(1))}s`;
  const seconds = Math.round(millis / 1000);
  const parts = [[seconds / 86400, "d"], [(seconds / 3600) % 24, "h"], [(seconds / 60) % 60, "m"], [seconds % 60, "s"]]
    .map(([amount, unit]) => ({ amount: Math.floor(Number(amount)), unit }));
  const first = parts.findIndex((part) => part.amount > 0);
  return parts.slice(first, first + 2).filter((part) => part.amount > 0).map((part) => `${part.amount}${part.unit}`).join(" ");
}

/** @param {number} millis */
export function instant(millis) {
  const date = new Date(millis);
  return Number.isNaN(date.getTime()) ? "the end of time" : date.toISOString().replace("T", " ").slice(0, -5);
}

/** @param {number} millis */
export const timeOfDay = (millis) => instant(millis).slice(-8);

/**
 * The time between two RFC 3339 instants, rounded to whole seconds. It is negative if `then` has passed.
 * @param {string | null} then
 * @param {string | null | undefined} now
 */
export const millisUntil = (then, now) => (then && now ? Math.round((Date.parse(then) - Date.parse(now)) / 1000) * 1000 : null);
