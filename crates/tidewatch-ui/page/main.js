// Polls the job to keep the page up to date, and handles the keyboard and clicks.

import { showHistory, showUpcoming } from "./charts.js";
import { byId } from "./dom.js";
import { keepingLargeNumbers, showAnswer, showExplanation } from "./explain.js";
import { showGraph, showWorkers } from "./graph.js";
import { showPhase, showStatus } from "./panels.js";

const HISTORY_MS = 30 * 60 * 1000;
const [keyField, tokenField] = ["key", "token"].map((id) => /** @type {HTMLInputElement} */ (byId(id)));

/** @type {Point[]} */
let history = [];
let questions = 0;

class Locked extends Error {}

/**
 * @param {string} path
 * @param {typeof keepingLargeNumbers} [reviver]
 */
async function get(path, reviver) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(path, { headers: token ? { Authorization: `Bearer ${token}` } : {}, signal: AbortSignal.timeout(15000) });
  const text = await response.text();
  if (!response.ok) throw new (response.status === 401 ? Locked : Error)(text);
  return JSON.parse(text, reviver);
}

async function refresh() {
  try {
    /** @type {{status: Status, history: Point[]}} */
    const news = await get(`api/status?after=${history.at(-1)?.at ?? 0}`);
    history = [...history, ...news.history].filter((point) => point.at > news.status.at - HISTORY_MS);
    byId("unlock").hidden = true;
    for (const panel of [showStatus, showGraph, showWorkers]) panel(news.status);
    showHistory(history);
  } catch (error) {
    byId("unlock").hidden = !(error instanceof Locked);
    if (error instanceof Locked) showPhase("warn", "Locked", sessionStorage.getItem("token") ? "That token is wrong." : "");
    else showPhase("bad", "No answer", "The job doesn’t answer: it has ended, or can’t be reached. These are its last figures.");
  }
}

/**
 * Repeats `work` with a pause in between, except while the tab is hidden.
 * @param {number} pauseMs
 * @param {() => Promise<unknown>} work
 */
async function every(pauseMs, work) {
  if (!document.hidden) await work();
  setTimeout(() => every(pauseMs, work), pauseMs);
}

/** @param {string} key */
async function explain(key) {
  const number = ++questions;
  keyField.value = key;
  const shown = await get(`api/explain?${new URLSearchParams({ key })}`, keepingLargeNumbers).then(
    (explanation) => () => showExplanation(explanation),
    (error) => () => showAnswer(key, "bad", `There is no answer. ${error.message}`));
  if (number !== questions) return;
  shown();
  byId("explanation").scrollIntoView({ block: "nearest" });
}

function closeExplanation() {
  if (byId("explanation").contains(document.activeElement)) keyField.focus();
  byId("explanation").hidden = true;
}

/** @param {string | null} theme */
function setTheme(theme) {
  if (theme) document.documentElement.dataset.theme = theme;
  const isDark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  byId("theme").setAttribute("aria-pressed", String(isDark));
}

byId("ask").addEventListener("submit", (event) => {
  event.preventDefault();
  explain(keyField.value);
});
byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", tokenField.value.replace(/[^!-~]/g, ""));
  tokenField.value = "";
});
byId("theme").addEventListener("click", () => {
  localStorage.setItem("theme", byId("theme").getAttribute("aria-pressed") === "true" ? "light" : "dark");
  setTheme(localStorage.getItem("theme"));
});
document.addEventListener("click", ({ target }) => {
  const button = target instanceof Element ? target.closest("button") : null;
  if (button?.id === "close") closeExplanation();
  if (button?.dataset.key === undefined) return;
  keyField.focus({ preventScroll: true });
  explain(button.dataset.key);
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") closeExplanation();
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  keyField.select();
  keyField.focus();
});

setTheme(localStorage.getItem("theme"));
every(1000, refresh);
// A failed request is ignored here, since `refresh` reports that the job doesn't answer.
every(2000, () => get("api/upcoming").then(showUpcoming, () => {}));
