// The panels of text: the job's phase, its main figures, its partitions, and its recent notices and records.

import { byId, empty, html, keyButton, show } from "./dom.js";
import { brief, bytes, count, duration, instant, timeOfDay } from "./words.js";

const PHASES = {
  starting: ["warn", "Starting"], running: ["good", "Running"], restarting: ["bad", "Restarting"],
  stopped: ["", "Stopped"], finished: ["", "Finished"], failed: ["bad", "Failed"],
};
const STATES = {
  caught_up: ["good", "caught up"], behind: ["warn", "behind"], paused: ["", "ahead, paused"], idle: ["", "idle"],
  unreachable: ["bad", "unreachable"], in_grace: ["warn", "in its grace period"], ended: ["", "ended"],
  stalled: ["bad", "stalled"], lagging: ["warn", "running behind"],
};
const MOST_NOTES = 20;
const SLOW_WRITE_SECONDS = 5;

/**
 * @param {string} tone
 * @param {string} text
 * @param {string} trouble
 */
export function showPhase(tone, text, trouble) {
  byId("phase").className = `pill ${tone}`;
  byId("trouble").hidden = !trouble;
  // Touch these nodes only when their text changes, since a screen reader announces every update.
  for (const [id, words] of [["phase", text], ["trouble", trouble]]) {
    if (byId(id).textContent !== words) byId(id).textContent = words;
  }
}

/** @param {Status} status */
export function showStatus(status) {
  const [tone, text] = PHASES[status.phase.name];
  const blocked = status.operators.find((it) => it.target && it.target.writing_seconds > SLOW_WRITE_SECONDS);
  if (blocked && status.phase.name === "running") showPhase("warn", "Output waits", `${blocked.id}: ${blocked.target?.notice ?? "its target takes nothing."}`);
  else showPhase(tone, text, status.phase.error ?? "");
  showFigures(status);
  showPartitions(status);
  showHottestKeys(status);
  showNotes("timeouts", status.operators.flatMap((it) => it.timeouts), "Nothing has timed out.");
  showNotes("rejects", status.operators.flatMap((it) => it.rejects), "No record has been rejected.");
  showNotes("notices", status.notices, "None.");
}

/** @param {Status} status */
function showFigures({ at, operators, restarts }) {
  const sum = (/** @type {(operator: Operator) => number} */ value) => operators.reduce((total, it) => total + value(it), 0);
  const keyed = operators.filter((it) => it.keyed);
  const watermark = keyed.length && keyed.every((it) => it.watermark !== null) ? Math.min(...keyed.map((it) => it.watermark ?? 0)) : null;
  const isLive = operators.some((it) => it.partitions.some((partition) => partition.is_live));
  const isHeld = operators.some((it) => it.partitions.some((partition) => partition.is_live && isTroubled(partition)));
  const gauges = [...new Set(operators.flatMap((it) => Object.keys(it.counts.gauges)))].slice(0, 2);
  const rejected = sum((it) => it.counts.rejected_records);
  const figures = [
    ["Records a second", brief(sum((it) => (it.kind === "source" ? it.rate_in : 0)))],
    isLive ? ["Watermark lag", watermark === null ? "none yet" : duration(at - watermark), isHeld ? "warn" : ""]
      : ["Watermark", watermark === null ? "none yet" : timeOfDay(watermark)],
    ...gauges.map((name) => [name.charAt(0).toUpperCase() + name.slice(1), count(sum((it) => it.counts.gauges[name] ?? 0))]),
    ["Timers", count(sum((it) => (it.keyed ? it.keyed.timers.event + it.keyed.timers.processing : 0)))],
    ["State in memory", bytes(sum((it) => it.keyed?.memory_bytes ?? 0))],
    ["Late", count(sum((it) => (it.keyed ? it.counts.late_records : 0)))],
    ["Rejected", count(rejected), rejected ? "warn" : ""],
    ...(restarts ? [["Restarts", count(restarts), "bad"]] : []),
  ];
  show("figures", ...figures.map(([name, value, tone]) => html("div", { class: tone ?? "" }, html("dt", {}, name), html("dd", {}, value))));
}

/** @param {Partition} partition */
const isTroubled = (partition) => partition.holds_time_back && (partition.state !== "caught_up" || partition.time === null);

/** @param {Status} status */
function showPartitions({ at, operators }) {
  const rows = operators.flatMap((source) => source.partitions.map((partition) => {
    const { name, state, watermark, time, backlog, records, is_live, holds_time_back } = partition;
    const [tone, words] = time === null && state === "caught_up" ? ["warn", "no record yet"] : STATES[state];
    const mark = isTroubled(partition) ? html("span", { class: "pill bad" }, "holds time back") : html("span", { class: "pill" }, "sets the time");
    return html("tr", { class: isTroubled(partition) ? tone : "" },
      html("th", { scope: "row" }, name, " ", html("span", { class: "soft" }, source.id)),
      html("td", {}, html("span", { class: `pill ${tone}` }, words), holds_time_back && mark),
      html("td", {}, watermark === null ? "none yet" : instant(watermark)),
      ...[watermark === null || !is_live ? "–" : duration(at - watermark), backlog === null ? "–" : count(backlog), count(records)]
        .map((text) => html("td", { class: "number" }, text)));
  }));
  // In a long list, highlighted partitions come first, so that they are seen without scrolling.
  if (rows.length > 10) rows.sort((a, b) => Number(Boolean(b.className)) - Number(Boolean(a.className)));
  const head = ["Partition", "State", "Watermark", "Lag", "To read", "Read"]
    .map((text, index) => html("th", { scope: "col", class: index > 2 ? "number" : "" }, text));
  show("partitions", rows.length ? html("table", {}, html("thead", {}, html("tr", {}, ...head)), html("tbody", {}, ...rows)) : empty("None has been opened yet."));
}

/**
 * @param {string} id
 * @param {Note[]} notes
 * @param {string} ifEmpty
 */
function showNotes(id, notes, ifEmpty) {
  const items = [...notes].sort((a, b) => b.at - a.at).slice(0, MOST_NOTES)
    .map(({ at, key, text }) => html("li", {}, html("time", {}, timeOfDay(at)), key !== null && keyButton(key), " ", text));
  showList(id, items, ifEmpty);
}

/** @param {Status} status */
function showHottestKeys({ operators }) {
  const items = operators.flatMap(({ id, keyed }) => (keyed?.hottest_keys ?? [])
    .map(({ key, share }) => html("li", {}, keyButton(key), ` ${Math.round(share * 100)}% in ${id}`)));
  showList("hottest", items, "No key stands out.");
}

/** @param {string} id @param {Element[]} items @param {string} ifEmpty */
function showList(id, items, ifEmpty) {
  // Don't update the list while a key in it is hovered, or the row could move just before a click.
  if (!byId(id).querySelector("button:hover")) show(id, ...(items.length ? items : [html("li", { class: "empty" }, ifEmpty)]));
}
