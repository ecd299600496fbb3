// The list of a monitor's cases, from `/api/cases`: those that are overdue, due next or paused, searched and a page at a time.

import { keepingNumbers, poll, Refusal } from "./api.js";
import { byId, empty, html, keyButton, show } from "./dom.js";
import { count, duration, instant, millisUntil } from "./words.js";

const PAGE_SIZE = 25;
const LONGEST_VALUE = 120;
const MOST_FIELDS = 12;
const TYPING_PAUSE_MS = 200;
/** @type {Record<ListName, {title: string, filter: Record<string, string>, ifEmpty: string}>} */
const LISTS = {
  overdue: { title: "Overdue", filter: { overdue: "true" }, ifEmpty: "Nothing is overdue." },
  open: { title: "Due next", filter: { status: "open" }, ifEmpty: "Nothing is open." },
  paused: { title: "Paused", filter: { status: "paused" }, ifEmpty: "Nothing is paused." },
};
/** @typedef {"overdue" | "open" | "paused"} ListName */

const [ruleField, searchField] = [/** @type {HTMLSelectElement} */ (byId("rule")), /** @type {HTMLInputElement} */ (byId("search"))];

/** What the user has asked for. `cursors` has the `after` of each page up to the current one, but for the first. */
let query = { list: /** @type {ListName} */ ("overdue"), rule: "", search: "", cursors: /** @type {string[]} */ ([]) };
/** The latest answer, with the query that it is for. @type {{query: typeof query, answer: Cases} | null} */
let shown = null;
/** Why there is no list. */
let refusal = "Reading the cases…";
/** Whether the last request for a newer list failed. */
let isStale = false;

/** Whether the job is a monitor, which alone has cases. Null until the server has said. @type {boolean | null} */
export let isMonitor = null;

export const caseCounts = () => shown?.answer.rules ?? [];

/** @param {unknown} value */
function valueText(value) {
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}…` : text;
}

/** A record's first fields, but for the one that only repeats the key. @param {Case} of */
function fields({ event, key }) {
  if (event === null || typeof event !== "object") return [event !== null && valueText(event)];
  const all = Object.entries(event);
  const keyField = all.find(([, value]) => valueText(value) === key);
  const others = all.filter((it) => it !== keyField);
  const field = (/** @type {[string, unknown]} */ [name, value]) => [html("span", {}, html("bdi", { class: "soft" }, name), "\u00a0", html("bdi", {}, valueText(value))), " "];
  return [...others.slice(0, MOST_FIELDS).flatMap(field), others.length > MOST_FIELDS && "…"];
}

/** @param {Case} it @param {Rule[]} rules */
function row(it, rules) {
  const rule = rules.find(({ name }) => name === (it.rule ?? ""));
  const [tone, status] = it.status !== "open" ? [it.overdue ? "bad" : "", it.status.replace("_", " ")]
    : it.overdue ? ["warn", "past due, not decided yet"] : ["", rule?.kind === "silence" ? "alive" : "open"];
  const at = it.deadline === null ? null : Date.parse(it.deadline);
  const leftMs = millisUntil(it.deadline, caseCounts().find((counts) => counts.rule === it.rule)?.now) ?? 0;
  const distance = it.overdue ? leftMs < 0 && `${duration(-leftMs)} ago` : leftMs > 0 && `in ${duration(leftMs)}`;
  return html("tr", { "data-id": `${it.rule} ${it.key}` },
    html("th", { scope: "row" }, keyButton(it.key)),
    rules.length > 1 && html("td", {}, it.rule),
    html("td", {}, html("span", { class: `pill ${tone}` }, status)),
    html("td", { class: "deadline" }, at === null ? "–" : html("time", {}, instant(at)), distance && html("span", { class: "soft" }, ` · ${distance}`)),
    html("td", { class: "event" }, ...fields(it)));
}

/** How many cases a list has with no search. @param {ListName} list @param {string} rule */
const totalOf = (list, rule) => caseCounts().filter((it) => !rule || it.rule === rule).reduce((sum, it) => sum + it[list], 0);

/** @param {Status} status @param {Rule[]} rules */
export function showCases(status, rules) {
  byId("filters").hidden = byId("pager").hidden = !shown;
  byId("rows").setAttribute("aria-busy", String(shown !== null && shown.query !== query));
  if (!shown) return show("rows", empty(refusal));
  const { answer: { cases, next, taken, checkpoint }, query: { list, rule, search, cursors } } = shown;
  const names = /** @type {ListName[]} */ (Object.keys(LISTS)).filter((name) => name !== "paused" || name === query.list || totalOf(name, "") > 0);
  show("kinds", ...names.map((name) => html("button", { type: "button", "data-id": name, "data-list": name, "aria-pressed": String(name === query.list) },
    `${LISTS[name].title} (${count(totalOf(name, query.rule))})`)));
  // An idle job takes no new checkpoint, and its status says until when the last one has held.
  const asOf = status.checkpoint?.number === checkpoint ? status.checkpoint.at : taken && Date.parse(taken);
  show("taken", asOf ? `As of ${instant(asOf)}` : "", isStale && ". The job has not given a newer list.");
  ruleField.hidden = rules.length < 2;
  show("rule", html("option", { value: "" }, "All rules"), ...rules.map(({ name, label }) => html("option", { value: name }, label)));

  // Rows must never stand under another list's name, however long the job takes to answer.
  if (list !== query.list || rule !== query.rule) {
    byId("pager").hidden = true;
    return show("rows", empty("Reading the cases…"));
  }
  const head = ["Key", ...(rules.length > 1 ? ["Rule"] : []), "Status", "Deadline", "Record"].map((text) => html("th", { scope: "col" }, text));
  show("rows", cases.length ? html("table", {}, html("thead", {}, html("tr", {}, ...head)), html("tbody", {}, ...cases.map((it) => row(it, rules))))
    : empty(search ? "Nothing in this list matches the search." : LISTS[list].ifEmpty));

  // Cases come and go on the earlier pages, so a later page has a number, and its rows have none.
  const amount = `${count(cases.length)}${search ? ` found${next ? " on this page" : ""}` : ` of ${count(totalOf(list, rule))}`}, earliest deadline first.`;
  const hasPages = cursors.length > 0 || next !== null;
  show("pager",
    html("p", { class: "soft" }, hasPages && `Page ${cursors.length + 1}: `, cases.length > 0 && amount),
    hasPages && html("button", { id: "previous", type: "button", "aria-disabled": String(!cursors.length) }, "Previous"),
    hasPages && html("button", { id: "next", type: "button", "aria-disabled": String(next === null) }, "Next"));
}

/**
 * Keeps the list up to date, and handles its controls. Returns a function that asks for the list at once.
 * @param {() => void} onChange
 */
export function watchCases(onChange) {
  const ask = poll({
    path() {
      if (isMonitor === false || (isMonitor && byId("cases-view").hidden)) return null;
      const { list, rule, search, cursors } = query;
      const given = Object.entries({ ...LISTS[list].filter, rule, search, after: cursors.at(-1) ?? "", limit: String(PAGE_SIZE) });
      return `api/cases?${new URLSearchParams(given.filter(([, value]) => value))}`;
    },
    pauseMs: 1000,
    reviver: keepingNumbers,
    /** @param {Cases} answer */
    onAnswer(answer) {
      // All the cases of a later page may have been closed.
      if (!answer.cases.length && query.cursors.length) return change({ cursors: query.cursors.slice(0, -1) });
      [isMonitor, shown, isStale] = [true, { query, answer }, false];
      onChange();
    },
    onError(error) {
      // A job that is locked, is busy or doesn't answer still has its cases, so the last list stays.
      isStale = !(error instanceof Refusal) || [401, 503].includes(error.status);
      if (isStale || !(error instanceof Refusal)) return onChange();
      [isMonitor, shown, refusal] = [error.status !== 404, null, error.message];
      if (error.status === 400 && (query.rule || query.search || query.cursors.length)) change({ rule: "", search: searchField.value = "" });
      onChange();
    },
  });
  /** @param {Partial<typeof query>} changes */
  function change(changes) {
    query = { ...query, cursors: [], ...changes };
    ruleField.value = query.rule;
    onChange();
    ask();
  }

  let typing = 0;
  searchField.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => change({ search: searchField.value.trim() }), TYPING_PAUSE_MS);
  });
  ruleField.addEventListener("change", () => change({ rule: ruleField.value }));
  byId("cases-view").addEventListener("click", ({ target }) => {
    const button = target instanceof Element ? target.closest("button") : null;
    const [next, { list, rule } = {}] = [shown?.query === query && shown.answer.next, button?.dataset];
    if (rule !== undefined) change({ list: /** @type {ListName} */ (list), rule, search: searchField.value = "" });
    else if (list) return change({ list: /** @type {ListName} */ (list) });
    else if (button?.id === "next" && next) change({ cursors: [...query.cursors, next] });
    else if (button?.id === "previous" && query.cursors.length) change({ cursors: query.cursors.slice(0, -1) });
    else return;
    const { top } = byId("list").getBoundingClientRect();
    if (top < 0 || top > innerHeight / 2) byId("list").scrollIntoView();
  });
  return ask;
}
