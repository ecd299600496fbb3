// The pill and the banner that say whether the job is well. Green means that the figures are fresh and that nothing holds time back.

import { byId, prose, show } from "./dom.js";
import { count, duration, timeOfDay } from "./words.js";

const PHASES = {
  starting: ["warn", "Starting"], running: ["good", "Running"], restarting: ["bad", "Restarting"],
  stopped: ["", "Stopped"], finished: ["", "Finished"], failed: ["bad", "Failed"],
};
/**
 * What can be wrong with a live partition, worst first: the test, the tone, the pill's text, and what to say of the partition.
 * @type {[(partition: Partition) => boolean, string, string, string][]}
 */
const INPUT_TROUBLES = [
  [(it) => it.state === "unreachable", "bad", "Input unreachable", "can’t be read, so deadlines wait"],
  [(it) => it.state === "stalled", "bad", "Input stalled", "has stopped sending, so deadlines wait"],
  [(it) => it.state === "in_grace", "warn", "Input resuming", "is back, and deadlines wait for what its producers have kept"],
  [(it) => it.state === "lagging", "warn", "Input lagging", "runs behind the other inputs, so deadlines wait"],
  [(it) => it.state === "behind", "warn", "Catching up", "has more to read, so deadlines wait"],
  [(it) => it.stalled_since !== null, "warn", "Input stalled", "has stopped sending"],
];
const SLOW_SECONDS = 5;
/** A job renews its status each second, and the page asks for it each second. */
const STALE_MS = 4000;

/** The job's time in the latest status, and when that first came by the page's own steady clock. */
let latest = { at: 0, cameMs: performance.now() };
/** Since when the page has been waiting for a newer status, or null if none is to be expected. @type {number | null} */
let waitingSinceMs = performance.now();
/** Whether the job has inputs, and none is live, so that it ends by itself. */
let endsByItself = false;

/** The time by the job's wall clock, which the browser's may differ from. */
export const jobClock = () => (latest.at ? latest.at + performance.now() - latest.cameMs : Date.now());

/** @param {Partition} partition */
export const isTroubled = (partition) => partition.holds_time_back && (partition.state !== "caught_up" || partition.time === null);

/** @param {string} tone @param {string} text @param {string} trouble */
function showHealth(tone, text, trouble) {
  byId("phase").className = `pill ${tone}`;
  byId("trouble").className = `banner ${tone}`;
  byId("trouble").hidden = !trouble;
  show("phase", text);
  show("trouble", ...prose(trouble));
}

/**
 * The worst that is wrong with a job whose workers are running.
 * @param {Status} status
 * @returns {[string, string, string] | undefined}
 */
function troubleOf({ operators, workers }) {
  const stuck = workers.map((it) => it.stuck).find((it) => it && it.seconds > SLOW_SECONDS);
  if (stuck) return ["bad", "Stuck", `A worker has been in \`${operators[stuck.operator].id}\` for over ${duration(SLOW_SECONDS * 1000)}. Deadlines wait for it.`];
  const live = operators.flatMap((it) => it.partitions).filter((it) => it.is_live);
  const [holdup] = INPUT_TROUBLES.flatMap(([applies, tone, text, clause]) => {
    const [first, ...others] = live.filter(applies);
    const more = others.length ? ` The same goes for ${count(others.length)} more.` : "";
    return first ? [/** @type {[string, string, string]} */ ([tone, text, `${JSON.stringify(first.name)} ${clause}.${more}`])] : [];
  });
  const blocked = operators.find((it) => it.target && it.target.writing_seconds > SLOW_SECONDS);
  return blocked && holdup?.[0] !== "bad" ? ["warn", "Output waits", `\`${blocked.id}\`: ${blocked.target?.notice ?? "its target takes nothing."}`] : holdup;
}

const isStale = () => waitingSinceMs !== null && performance.now() - waitingSinceMs > STALE_MS;

/** @param {Status} status */
export function showStatus(status) {
  // Before its workers run and after they end, a job may leave its status as it is.
  if (status.phase.name !== "running" || status.at !== latest.at) waitingSinceMs = performance.now();
  if (status.at !== latest.at) latest = { at: status.at, cameMs: performance.now() };
  const partitions = status.operators.flatMap((it) => it.partitions);
  endsByItself = partitions.length > 0 && !partitions.some((it) => it.is_live);
  if (isStale()) return;
  const [tone, text] = PHASES[status.phase.name];
  const why = status.phase.error ?? (status.phase.name === "starting" ? status.notices[0]?.text : null) ?? "";
  showHealth(...(status.phase.name === "running" && troubleOf(status) || [tone, text, why]));
}

export function showLocked() {
  waitingSinceMs = null;
  showHealth("warn", "Locked", "");
}

export function showNoAnswer() {
  const figures = latest.at ? ` These are its figures of ${timeOfDay(latest.at)}.` : "";
  if (endsByItself) return showHealth("warn", "No answer", `The job has probably come to the end of its input, so these totals may not be its last.${figures}`);
  showHealth("bad", "No answer", `The job doesn’t answer: it is frozen, has ended, or can’t be reached.${figures}`);
}

// A frozen job's connections stay open, so its silence must be noticed without waiting for a request to fail.
setInterval(() => !document.hidden && isStale() && showNoAnswer(), 500);
document.addEventListener("visibilitychange", () => (waitingSinceMs &&= performance.now()));
