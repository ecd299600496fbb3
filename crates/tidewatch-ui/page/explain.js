// Shows and renews the answer of `/api/explain`: one key's state and timers, and why those have not fired.

import { keepingNumbers, poll, Refusal } from "./api.js";
import { byId, html, keyButton, prose, rejection, show } from "./dom.js";
import { jobClock } from "./health.js";
import { count, instant, timeOfDay } from "./words.js";

const AS_IT_SHOULD_BE = ["not_due", "within_delay", "about_to_fire", "fired"];
const DOUBTFUL = ["far_off", "no_timer", "unknown", "not_seen", "earlier_timers", "partition_in_grace", "partition_behind", "starting"];

/** The key whose answer is open. @type {string | null} */
let key = null;
/** @type {string | null} */
let answeredAt = null;
/** What gets the focus back when the answer is closed. @type {Element | null} */
let opener = null;

/**
 * @param {Finding} finding
 * @param {string} answer
 */
function finding({ operator, stored, meaning, timers, held }, answer) {
  const state = stored !== null && stored.state !== null && html("code", {}, JSON.stringify(stored.state));
  return html("div", { class: "finding" },
    html("h3", {}, `In ${operator}`),
    meaning !== null && !answer.includes(meaning) && html("p", {}, ...prose(meaning)),
    ...[...timers, ...held].map(({ label, reason: { sentence } }) =>
      html("p", {}, ...prose(`${label}. `), !answer.includes(sentence) && html("span", { class: "soft" }, ...prose(sentence)))),
    meaning === null ? state : html("details", {}, html("summary", { class: "soft" }, "The stored state"), state),
    ...(stored?.collections ?? []).map(({ name, kind, len, items }) =>
      html("p", {}, `${name}, a ${kind} of ${count(len)}: `, html("code", {}, JSON.stringify(items), len > items.length && " …"))));
}

/**
 * @param {string} tone
 * @param {string} answer
 * @param {string} when
 * @param {import("./dom.js").Child[]} details
 */
function showAnswer(tone, answer, when, ...details) {
  byId("explanation").className = `card ${tone}`;
  show("explanation",
    html("h2", {}, html("bdi", { id: "explained" }, key || "(no key)"), html("button", { id: "close", type: "button" }, "Close")),
    html("p", { id: "answer", "aria-live": "polite" }, ...prose(answer)),
    ...details,
    html("p", { id: "answered", class: "soft" }, when));
}

/** @param {Explanation} explanation */
function showExplanation({ answer, findings, troubles, rejected, rejects, other_keys, checkpoint }) {
  // A closed case may have ended well or badly.
  const tone = answer.why === "closed" ? "" : AS_IT_SHOULD_BE.includes(answer.why) ? "good" : DOUBTFUL.includes(answer.why) ? "warn" : "bad";
  const source = checkpoint ? `, from checkpoint ${checkpoint[0]}${checkpoint[1] === null ? "" : ` of ${instant(checkpoint[1])}`}` : "";
  answeredAt = timeOfDay(jobClock());
  showAnswer(tone, answer.sentence, `As of ${answeredAt}${source}. This answer is renewed while it is open.`,
    ...troubles.map((trouble) => html("p", {}, ...prose(trouble.sentence))),
    other_keys.length > 0 && html("p", {}, "The job’s keys look like these: ", ...other_keys.flatMap((other) => [keyButton(other), " "])),
    ...findings.map((it) => finding(it, answer.sentence)),
    rejected > 0 && rejects.length > 0 && html("details", {}, html("summary", { class: "soft" }, "The job has rejected records. Some may be this key’s."),
      ...rejects.map((reject) => html("p", {}, ...rejection(reject.text)))));
}

const ask = poll({
  path: () => (key === null ? null : `api/explain?${new URLSearchParams({ key })}`),
  pauseMs: 2000,
  reviver: keepingNumbers,
  onAnswer: showExplanation,
  onError(error) {
    const why = error instanceof Refusal ? error.message : "The job doesn’t answer.";
    if (answeredAt === null) return showAnswer("bad", `There is no answer. ${why}`, "");
    byId("explanation").className = "card";
    show("answered", `As of ${answeredAt}, and it can’t be renewed. `, ...prose(why));
  },
});

/** @param {string} asked */
export function explain(asked) {
  const section = byId("explanation");
  if (!section.contains(document.activeElement)) opener = document.activeElement;
  [key, answeredAt, section.hidden] = [asked, null, false];
  showAnswer("", "Asking the job…", "");
  if (!(opener instanceof HTMLInputElement)) section.focus({ preventScroll: true });
  section.scrollIntoView({ block: "nearest" });
  ask();
}

export function closeExplanation() {
  const hadFocus = byId("explanation").contains(document.activeElement);
  [key, byId("explanation").hidden] = [null, true];
  if (hadFocus && opener instanceof HTMLElement) opener.focus();
  ask();
}
