// The panels of text: the job's main figures, its partitions, and its recent timeouts, rejects and notices.

import { byId, empty, figure, html, keyButton, prose, rejection, show } from "./dom.js";
import { isTroubled } from "./health.js";
import { brief, bytes, count, duration, instant, plural, timeOfDay } from "./words.js";

const STATES = {
  caught_up: ["good", "caught up"], behind: ["warn", "behind"], paused: ["", "ahead, paused"], idle: ["", "idle"],
  unreachable: ["bad", "unreachable"], in_grace: ["warn", "in its grace period"], ended: ["", "ended"],
  stalled: ["bad", "stalled"], lagging: ["warn", "running behind"],
};
const MOST_NOTES = 20;

/**
 * @param {Status} status
 * @param {Rule[] | null} rules A monitor's rules, or null for a library job.
 */
export function showPanels(status, rules) {
  showFigures(status, rules !== null);
  showPartitions(status);
  showHottestKeys(status);
  showTimeouts(status, rules);
  showRejects(status, rules);
  showList("notices", status.notices.map((note) => noteItem(note, prose(note.text))), `None since ${instant(status.since)}.`);
}

/** @param {Operator[]} operators @param {(operator: Operator) => number} value */
const sum = (operators, value) => operators.reduce((total, it) => total + value(it), 0);

/**
 * A monitor reads a finite source once for each rule, as `input RULE/SOURCE`. Only the fastest of those readers counts.
 * @param {Operator[]} sources
 */
function monitorInputRate(sources) {
  const bySource = new Map(sources.toSorted((a, b) => a.rate_in - b.rate_in).map((it) => [it.id.split("/").at(-1), it]));
  return sum([...bySource.values()], (it) => it.rate_in);
}

/** @param {Status} status @param {boolean} isMonitor */
function showFigures({ at, operators, restarts }, isMonitor) {
  const [keyed, sources] = [operators.filter((it) => it.keyed), operators.filter((it) => it.kind === "source")];
  const watermark = keyed.length && keyed.every((it) => it.watermark !== null) ? Math.min(...keyed.map((it) => it.watermark ?? 0)) : null;
  const live = sources.flatMap((it) => it.partitions).filter((partition) => partition.is_live);
  const gauged = operators.filter((it) => Object.keys(it.counts.gauges).length);
  const gauges = gauged.flatMap(({ id, counts }) => Object.entries(counts.gauges).map(([name, level]) =>
    figure(name.charAt(0).toUpperCase() + name.slice(1) + (gauged.length > 1 ? ` in ${id}` : ""), count(level))));
  const [late, rejected] = [sum(keyed, (it) => it.counts.late_records), sum(operators, (it) => it.counts.rejected_records)];
  // A monitor has these for each rule, where a sum would count a record once for each. Its timers include closed cases'.
  const ofLibraryJob = [
    ...gauges.slice(0, 2),
    figure("Timers", count(sum(keyed, (it) => (it.keyed?.timers.event ?? 0) + (it.keyed?.timers.processing ?? 0)))),
    figure("Late", count(late)),
    figure("Rejected", count(rejected), rejected ? "warn" : ""),
  ];
  show("figures",
    figure("Records a second", brief(isMonitor ? monitorInputRate(sources) : sum(sources, (it) => it.rate_in))),
    live.length ? figure("Watermark lag", watermark === null ? "none yet" : duration(at - watermark), live.some(isTroubled) ? "warn" : "")
      : figure("Watermark", watermark === null ? "none yet" : timeOfDay(watermark)),
    figure("State in memory", bytes(sum(keyed, (it) => it.keyed?.memory_bytes ?? 0))),
    ...(isMonitor ? [] : ofLibraryJob),
    restarts > 0 && figure("Restarts", count(restarts), "bad"));
}

/** @param {Status} status */
function showPartitions({ at, operators }) {
  const rows = operators.flatMap((source) => source.partitions.map((partition) => {
    const { name, state, watermark, time, backlog, records, is_live, holds_time_back } = partition;
    const [tone, words] = time === null && state === "caught_up" ? ["warn", "no record yet"] : STATES[state];
    const mark = isTroubled(partition) ? html("span", { class: "pill bad" }, "holds time back") : html("span", { class: "pill" }, "sets the time");
    return html("tr", { class: isTroubled(partition) ? tone : "", "data-id": `${source.id} ${name}` },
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
 * @param {Note} note
 * @param {import("./dom.js").Child[]} content
 */
const noteItem = ({ at, key, text }, content) =>
  html("li", { "data-id": `${key} ${text}` }, html("time", { title: instant(at) }, timeOfDay(at)), key !== null && keyButton(key), " ", ...content);

/**
 * The latest of several operators' notes, with the label of each one's owner.
 * @param {{label: string, notes: Note[]}[]} owners
 */
const latest = (owners) => owners.flatMap(({ label, notes }) => notes.map((note) => ({ ...note, label })))
  .sort((a, b) => b.at - a.at).slice(0, MOST_NOTES);

/**
 * Says how a list of notes relates to the totals. Notes are sampled, and are kept only by the running process.
 * @param {string} noun
 * @param {{label: string, total: number}[]} owners
 * @param {number} listed
 * @param {Status} status
 */
function totalsInWords(noun, owners, listed, { since }) {
  const counted = owners.filter((it) => it.total > 0);
  if (!counted.length) return "";
  const totals = counted.map(({ label, total }) => `${count(total)} ${plural(total, noun)}${owners.length > 1 ? ` in ${label}` : ""}`).join(", ");
  if (!listed) return `${totals}. None is listed: this list began when the job was started, at ${instant(since)}.`;
  return counted.length === 1 && counted[0].total <= listed ? `${totals}.` : `${totals}. This list has ${listed} of them.`;
}

/** @param {Status} status @param {Rule[] | null} rules */
function showTimeouts(status, rules) {
  // Silent keys recover, so they are shown only in the list of cases, which is always current.
  const owners = rules?.filter((it) => it.kind === "deadline") ?? status.operators.filter((it) => it.keyed).map((operator) => ({ operator, label: operator.id }));
  const notes = latest(owners.map(({ label, operator }) => ({ label, notes: operator.timeouts })));
  const totals = owners.map(({ label, operator: { counts: { counters } } }) => ({ label, total: (counters.timed_out ?? 0) + (counters.undecided ?? 0) }));
  const summary = rules ? totalsInWords("timeout", totals, notes.length, status) : notes.length ? "This list is a sample." : "";
  byId("timeouts-card").hidden = rules !== null && !owners.length;
  show("timeouts-total", summary);
  showList("timeouts", notes.map((note) => noteItem(note, [owners.length > 1 && html("span", { class: "pill" }, note.label), " ", ...prose(note.text)])),
    summary ? null : rules && status.workers.length ? "Nothing has timed out." : `No timeout since ${instant(status.since)}.`);
}

/** @param {Status} status @param {Rule[] | null} rules */
function showRejects(status, rules) {
  const all = status.operators.flatMap((it) => it.rejects);
  const notes = latest([{ label: "", notes: [...new Map(all.map((note) => [note.text, note])).values()] }]);
  const totals = rules?.map(({ label, rejected }) => ({ label, total: rejected }))
    ?? [{ label: "", total: sum(status.operators, (it) => it.counts.rejected_records) }];
  const summary = totalsInWords("rejected record", totals, notes.length, status);
  const isShared = notes.length > 0 && totals.filter((it) => it.total > 0).length > 1;
  show("rejects-total", summary, isShared && " A record that several rules have rejected is listed once.");
  showList("rejects", notes.map((note) => noteItem(note, rejection(note.text))),
    summary ? null : status.workers.length ? "No record has been rejected." : "The job has not started yet.");
}

/** @param {Status} status */
function showHottestKeys({ operators }) {
  const items = operators.flatMap(({ id, keyed }) => (keyed?.hottest_keys ?? [])
    .map(({ key, share }) => html("li", { "data-id": `${id} ${key}` }, keyButton(key), ` ${Math.round(share * 100)}% in ${id}`)));
  showList("hottest", items, "No key stands out.");
}

/** @param {string} id @param {Element[]} items @param {string | null} ifEmpty */
function showList(id, items, ifEmpty) {
  show(id, ...items, !items.length && ifEmpty !== null && html("li", { class: "empty" }, ifEmpty));
}
