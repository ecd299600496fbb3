// Asks the job's server, and asks again at a pace that doesn't slow the job.

const GIVE_UP_MS = 15000;
/** A question is repeated only after this many times as long as its answer took. */
const REST_FACTOR = 20;
const LONGEST_REST_MS = 30000;

/** An answer with a status other than 200. Its message is the server's sentence. */
export class Refusal extends Error {
  /** @param {number} status @param {string} text */
  constructor(status, text) {
    super(text.trim());
    this.status = status;
  }
}

/**
 * A `JSON.parse` reviver that keeps a number as it was written, such as an amount of 32.00 or an id that doesn't fit a double.
 * @param {string} _
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
export const keepingNumbers = (_, value, context) =>
  typeof value === "number" && context?.source && context.source !== String(value) ? JSON.rawJSON?.(context.source) ?? value : value;

/**
 * @param {string} path
 * @param {typeof keepingNumbers} [reviver]
 */
async function get(path, reviver) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(path, { headers: token ? { Authorization: `Bearer ${token}` } : {}, signal: AbortSignal.timeout(GIVE_UP_MS) });
  const text = await response.text();
  if (!response.ok) throw new Refusal(response.status, text);
  return JSON.parse(text, reviver);
}

/**
 * Repeats a question, with one request at a time, and none while the browser's tab is hidden.
 * Returns a function that asks at once, for when the question has changed. An answer to the earlier question is then dropped.
 * @template T
 * @param {object} question
 * @param {() => string | null} question.path What to ask now, or null for nothing.
 * @param {number} question.pauseMs
 * @param {boolean} [question.isCheap] Whether answering costs the job nothing, so that a slow answer is no reason to rest.
 * @param {typeof keepingNumbers} [question.reviver]
 * @param {(answer: T) => void} question.onAnswer
 * @param {(error: Error) => void} question.onError
 */
export function poll({ path, pauseMs, isCheap, reviver, onAnswer, onError }) {
  let [timer, isAsking, hasChanged, lastTookMs] = [0, false, false, 0];
  async function ask() {
    clearTimeout(timer);
    hasChanged = isAsking;
    if (isAsking) return;
    const [asked, beganMs] = [document.hidden ? null : path(), performance.now()];
    isAsking = true;
    let isFailed = false;
    const deliver = asked && await get(asked, reviver).then((answer) => () => onAnswer(answer), (error) => {
      isFailed = true;
      return () => onError(error);
    });
    isAsking = false;
    // One slow answer may be the network's or a frozen job's, so only two in a row show that the question is costly.
    const tookMs = isFailed ? 0 : performance.now() - beganMs;
    const restMs = isCheap ? 0 : Math.min(LONGEST_REST_MS, REST_FACTOR * Math.min(tookMs, lastTookMs));
    lastTookMs = tookMs;
    timer = setTimeout(ask, hasChanged ? 0 : Math.max(pauseMs, restMs));
    if (deliver && !hasChanged) deliver();
  }
  document.addEventListener("visibilitychange", ask);
  timer = setTimeout(ask);
  return ask;
}
