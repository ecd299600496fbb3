// Shows the answer of `/api/explain`: one key's state and timers, and why those have not fired.

import { byId, html, keyButton, prose } from "./dom.js";
import { count, instant } from "./words.js";

const AS_IT_SHOULD_BE = ["not_due", "within_delay", "about_to_fire", "fired", "closed"];
const DOUBTFUL = ["far_off", "no_timer", "unknown", "not_seen", "earlier_timers", "partition_in_grace", "partition_behind", "starting"];

/**
 * A `JSON.parse` reviver that keeps a number as it was written, since an id in the state may not fit a double.
 * @param {string} _
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
export const keepingLargeNumbers = (_, value, context) =>
  typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER && context?.source ? JSON.rawJSON?.(context.source) ?? value : value;

/**
 * @param {Finding} finding
 * @param {string} answer
 */
function finding({ operator, stored, meaning, timers, held }, answer) {
  return html("div", { class: "finding" },
    html("h3", {}, `In ${operator}`),
    meaning !== null && !answer.endsWith(meaning) && html("p", {}, meaning),
    ...[...timers, ...held].map(({ label, reason: { sentence } }) =>
      html("p", {}, ...prose(`${label}. `), !answer.endsWith(sentence) && html("span", { class: "soft" }, ...prose(sentence)))),
    stored !== null && stored.state !== null && html("code", {}, JSON.stringify(stored.state)),
    ...(stored?.collections ?? []).map(({ name, kind, len, items }) =>
      html("p", {}, `${name}, a ${kind} of ${count(len)}: `, html("code", {}, JSON.stringify(items), len > items.length && " …"))));
}

/**
 * @param {string} key
 * @param {string} tone
 * @param {string} answer
 * @param {import("./dom.js").Child[]} details
 */
export function showAnswer(key, tone, answer, ...details) {
  const section = byId("explanation");
  section.className = `card ${tone}`;
  section.hidden = false;
  section.replaceChildren(
    html("h2", {}, html("bdi", { id: "explained" }, key || "(no key)"), html("button", { id: "close", type: "button" }, "Close")),
    html("p", { id: "answer" }, ...prose(answer)),
    ...details.filter((detail) => detail !== null && detail !== false));
}

/** @param {Explanation} explanation */
export function showExplanation({ key, answer, findings, troubles, rejected, rejects, other_keys, checkpoint }) {
  const tone = AS_IT_SHOULD_BE.includes(answer.why) ? "good" : DOUBTFUL.includes(answer.why) ? "warn" : "bad";
  showAnswer(key, tone, answer.sentence,
    ...troubles.map((trouble) => html("p", {}, ...prose(trouble.sentence))),
    other_keys.length > 0 && html("p", {}, "The job’s keys look like these: ", ...other_keys.flatMap((other) => [keyButton(other), " "])),
    ...findings.map((it) => finding(it, answer.sentence)),
    rejected > 0 && html("details", {}, html("summary", { class: "soft" }, `The job has rejected ${count(rejected)} of its records. Some may be this key’s.`),
      ...rejects.map((reject) => html("p", {}, html("code", {}, reject.text)))),
    checkpoint !== null && html("p", { class: "soft" }, `Read from checkpoint ${checkpoint[0]}${checkpoint[1] === null ? "" : `, taken at ${instant(checkpoint[1])}`}.`));
}
