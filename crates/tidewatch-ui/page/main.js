// Chooses the view, keeps it up to date with the job's status, and handles the token, the theme and the keyboard.

import { poll, Refusal } from "./api.js";
import { caseCounts, isMonitor, showCases, watchCases } from "./cases.js";
import { showHistory, showUpcoming } from "./charts.js";
import { byId } from "./dom.js";
import { closeExplanation, explain } from "./explain.js";
import { showGraph, showWorkers } from "./graph.js";
import { showLocked, showNoAnswer, showStatus } from "./health.js";
import { showPanels } from "./panels.js";
import { rulesOf, showRules } from "./rules.js";

const HISTORY_MS = 30 * 60 * 1000;
const [keyField, tokenField] = ["key", "token"].map((id) => /** @type {HTMLInputElement} */ (byId(id)));

/** Null until the job has answered, and while it is locked. @type {Status | null} */
let status = null;
/** @type {Point[]} */
let history = [];

function render() {
  const found = status ? rulesOf(status) : [];
  // The first answer about cases may be slow, and rules need not wait for it.
  byId("content").hidden = status === null || (isMonitor === null && !found.length);
  if (status === null || byId("content").hidden) return;
  const rules = isMonitor === false ? null : found;
  const view = rules && location.hash !== "#job" ? "cases" : "job";
  byId("tabs").hidden = !rules;
  for (const name of ["cases", "job"]) {
    byId(`${name}-view`).hidden = name !== view;
    byId(`to-${name}`).setAttribute("aria-current", name === view ? "page" : "false");
  }
  showPanels(status, rules);
  if (rules && view === "cases") {
    showRules(status, rules, caseCounts());
    showCases(status, rules);
  } else {
    showGraph(status);
    showWorkers(status);
    showHistory(history, status, rules);
  }
}

function askForToken() {
  const wasShown = !byId("unlock").hidden;
  [status, byId("unlock").hidden, byId("wrong-token").hidden] = [null, false, !sessionStorage.getItem("token")];
  if (!wasShown) tokenField.focus();
  showLocked();
}

const askForStatus = poll({
  path: () => `api/status?after=${history.at(-1)?.at ?? 0}`,
  pauseMs: 1000,
  isCheap: true,
  /** @param {{status: Status, history: Point[]}} news */
  onAnswer(news) {
    // A new process counts from 0 again, so its points don't continue the earlier ones.
    const earlier = status && status.since !== news.status.since ? [] : history;
    history = [...earlier, ...news.history].filter((point) => point.at > news.status.at - HISTORY_MS);
    status = news.status;
    byId("unlock").hidden = byId("wrong-token").hidden = true;
    showStatus(status);
    render();
  },
  onError(error) {
    if (error instanceof Refusal && error.status === 401) askForToken();
    else showNoAnswer();
    render();
  },
});
const askForCases = watchCases(render);
// A failed request is ignored here, since the banner reports that the job doesn't answer.
const askForUpcoming = poll({ path: () => (byId("job-view").hidden ? null : "api/upcoming"), pauseMs: 2000, onAnswer: showUpcoming, onError() {} });

/** @param {string | null} theme */
function setTheme(theme) {
  if (theme) document.documentElement.dataset.theme = theme;
  const isDark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  byId("theme").setAttribute("aria-pressed", String(isDark));
}

addEventListener("hashchange", () => {
  render();
  askForCases();
  askForUpcoming();
});
byId("ask").addEventListener("submit", (event) => {
  event.preventDefault();
  explain(keyField.value);
});
byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", tokenField.value.replace(/[^!-~]/g, ""));
  [tokenField.value, byId("wrong-token").hidden] = ["", true];
  askForStatus();
  askForCases();
});
byId("theme").addEventListener("click", () => {
  localStorage.setItem("theme", byId("theme").getAttribute("aria-pressed") === "true" ? "light" : "dark");
  setTheme(localStorage.getItem("theme"));
});
document.addEventListener("click", ({ target }) => {
  const button = target instanceof Element ? target.closest("button") : null;
  if (button?.id === "close") closeExplanation();
  if (button?.dataset.key !== undefined) explain(keyField.value = button.dataset.key);
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") closeExplanation();
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  keyField.select();
  keyField.focus();
});

setTheme(localStorage.getItem("theme"));
