// A monitor's rules, with a card for each: what is overdue and open now, and the total of each outcome.

import { empty, figure, html, show } from "./dom.js";
import { count, duration, instant, millisUntil } from "./words.js";

/** The outcomes that a rule counts, in the order in which they are shown. */
export const OUTCOMES = [
  "completed", "timed_out", "completed_late", "cancelled", "undecided", "due_soon", "partial", "reopened", "duplicate", "unmatched",
  "silent", "still_silent", "recovered", "open",
];
const SHOWN_AT_ZERO = { deadline: ["completed", "timed_out"], silence: ["silent", "recovered"] };

/**
 * Finds a monitor's rules by their operators' ids, such as `deadline unpaid`. Checkpoints store those ids, so they don't change.
 * @param {Status} status
 * @returns {Rule[]}
 */
export const rulesOf = ({ operators }) => operators.flatMap((operator) => {
  const [kind, name = "", ...rest] = operator.id.split(" ");
  if (operator.kind !== "keyed" || rest.length || (kind !== "deadline" && kind !== "silence")) return [];
  return [{ name, label: name || kind, kind, operator, rejected: rejectedBy(name, operators) }];
});

/**
 * The rules of a live source share an operator, which has a counter for each. A finite source or a step has an operator for each
 * rule, such as `sift RULE/SOURCE`.
 * @param {string} rule
 * @param {Operator[]} operators
 */
const rejectedBy = (rule, operators) => operators.reduce((total, { id, counts }) => {
  const isOwn = rule ? id.split(" ")[1]?.startsWith(`${rule}/`) : id === "sift";
  return total + (isOwn ? counts.rejected_records : counts.counters[`records rejected ${rule}`] ?? 0);
}, 0);

/**
 * Rounded down, so that one timeout among many never reads as 100%.
 * @param {Record<string, number>} counters
 */
function shareInTime({ completed = 0, timed_out = 0 }) {
  return completed + timed_out ? `${Math.floor((completed * 1000) / (completed + timed_out)) / 10}%` : "–";
}

/** @param {CaseCounts} cases */
function nextDue({ next_deadline, now }) {
  if (next_deadline === null) return "–";
  const [at, leftMs] = [instant(Date.parse(next_deadline)), millisUntil(next_deadline, now)];
  return html("time", { title: at }, leftMs === null ? at : leftMs > 0 ? `in ${duration(leftMs)}` : "now");
}

/**
 * @param {Rule} rule
 * @param {CaseCounts | undefined} cases Undefined for a job whose cases can't be listed.
 */
function card({ name, label, kind, operator: { id, counts }, rejected }, cases) {
  const isDeadline = kind === "deadline";
  /** @type {(title: string, list: string, amount: number, tone?: string) => Element} */
  const listed = (title, list, amount, tone) =>
    figure(title, html("button", { type: "button", "data-list": list, "data-rule": name, "aria-label": `${count(amount)} ${title}: list them` }, count(amount)), tone);
  const figures = cases ? [
    listed(isDeadline ? "Overdue" : "Silent now", "overdue", cases.overdue, cases.overdue ? "bad" : "good"),
    listed(isDeadline ? "Open" : "Alive", "open", cases.open),
    cases.paused > 0 && listed("Paused", "paused", cases.paused),
    figure("Next due", nextDue(cases)),
  ] : [figure(isDeadline ? "Open" : "Silent now", count(counts.gauges[isDeadline ? "open cases" : "silent keys"] ?? 0))];
  /** @type {[string, number][]} */
  const totals = OUTCOMES.map((outcome) => [outcome, counts.counters[outcome] ?? 0]);
  totals.push(["rejected", rejected], ["late records", counts.late_records]);
  return html("section", { class: "card rule", "data-id": id },
    html("h2", {}, label, name !== "" && html("small", {}, ` ${kind}`)),
    html("dl", {}, ...figures, isDeadline && figure("In time", shareInTime(counts.counters))),
    html("ul", { class: "totals", "aria-label": "Totals" }, ...totals.filter(([outcome, total]) => total > 0 || SHOWN_AT_ZERO[kind].includes(outcome))
      .map(([outcome, total]) => html("li", { "data-id": outcome }, html("b", {}, count(total)), ` ${outcome.replaceAll("_", " ")}`))));
}

/**
 * @param {Status} status
 * @param {Rule[]} rules
 * @param {CaseCounts[]} counts
 */
export function showRules(status, rules, counts) {
  // The totals are not known until the job has read its checkpoint, and zeros would be false.
  if (!status.workers.length) return show("rules", empty("The rules’ totals appear once the job has started."));
  show("rules", ...rules.map((rule) => card(rule, counts.find((it) => it.operator === rule.operator.id))));
}
