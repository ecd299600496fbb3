// Draws the job's graph of operators, left to right, and the list of its workers.

import { bar, byId, empty, html, show, svg } from "./dom.js";
import { brief, bytes, count, duration, percent, plural } from "./words.js";

const [WIDTH, HEIGHT, LEAST_GAP, MOST_GAP, ROW_GAP] = [200, 102, 30, 110, 14];

/**
 * Operators that the user didn't name, such as `key_by after orders`, are drawn only if they are busy, to keep the graph small.
 * @param {Operator} operator
 */
const isShown = ({ id, kind, load }) =>
  !id.includes(" after ") || load > 0.25 || (kind === "sink" && !id.startsWith("discard"));

/**
 * What is wrong with an operator, and how badly.
 * @param {Status} status
 * @param {number} index
 * @returns {[string, string] | null}
 */
function troubleOf(status, index) {
  const { is_full, target, backpressure } = status.operators[index];
  const stuck = status.workers.find((worker) => worker.stuck?.operator === index && worker.stuck.seconds >= 1)?.stuck;
  if (stuck) return ["bad", `stuck for ${duration(stuck.seconds * 1000)}`];
  if (target && target.writing_seconds >= 1) return ["bad", `blocked, ${bytes(target.waiting_bytes)} waiting`];
  if (is_full) return ["warn", "full"];
  return backpressure > 0.5 ? ["warn", `backpressure ${percent(backpressure)}`] : null;
}

/**
 * @param {Status} status
 * @param {number} index
 */
function node(status, index) {
  const { id, kind, inputs, rate_out, load, backpressure, keyed, counts } = status.operators[index];
  // A monitor's source passes a record on once for each rule, and it is still one record.
  const sender = inputs.length === 1 ? status.operators[inputs[0].operator] : null;
  const { rate_in } = sender?.kind === "source" ? sender : status.operators[index];
  const [tone, detail] = troubleOf(status, index) ?? ["", kind === "sink" ? "" : `backpressure ${percent(backpressure)}`];
  const rates = kind === "source" || kind === "sink" ? `${brief(rate_in)}/s` : `${brief(rate_in)} → ${brief(rate_out)}/s`;
  return html("div", { class: `node ${tone}`, title: `${id} (${kind})` },
    html("b", {}, id),
    html("span", {}, rates),
    html("span", { class: "soft" }, `load ${percent(load)}`, keyed && ` · ${brief(counts.keys)} ${plural(counts.keys, "key")}`),
    html("span", { class: "soft" }, detail),
    bar(load));
}

/** @param {Status} status */
export function showGraph(status) {
  /** For each operator: itself if it is drawn, or else the drawn operators that feed it. @type {number[][]} */
  const standsFor = [];
  /** @type {Map<number, {column: number, row: number, inputs: number[]}>} */
  const places = new Map();
  /** @type {number[]} */
  const rows = [];
  status.operators.forEach((operator, index) => {
    const inputs = [...new Set(operator.inputs.flatMap((input) => standsFor[input.operator]))];
    standsFor.push(isShown(operator) ? [index] : inputs);
    if (!isShown(operator)) return;
    const column = Math.max(-1, ...inputs.map((input) => places.get(input)?.column ?? 0)) + 1;
    rows[column] = (rows[column] ?? 0) + 1;
    places.set(index, { column, row: rows[column] - 1, inputs });
  });
  if (!places.size) return show("graph", empty("The job has not been started yet."));

  const spare = (byId("graph").clientWidth - rows.length * WIDTH - 2) / Math.max(1, rows.length - 1);
  const [gap, mostRows] = [Math.min(MOST_GAP, Math.max(LEAST_GAP, spare)), Math.max(...rows)];
  const corner = (/** @type {number} */ index) => {
    const { column, row } = places.get(index) ?? { column: 0, row: 0 };
    return { x: column * (WIDTH + gap), y: (row + (mostRows - rows[column]) / 2) * (HEIGHT + ROW_GAP) };
  };
  const edge = (/** @type {number} */ sender, /** @type {number} */ receiver) => {
    const [from, to] = [corner(sender), corner(receiver)];
    const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x, to.y + HEIGHT / 2];
    // An edge that skips a column runs below the boxes in its way.
    const [under, lane] = [x2 - x1 > gap + 1, Math.max(y1, y2) + HEIGHT / 2 + ROW_GAP / 2];
    const bend = (/** @type {number} */ x, /** @type {number} */ a, /** @type {number} */ b) => `C${x + gap / 2},${a} ${x + gap / 2},${b} ${x + gap},${b}`;
    const way = under ? `${bend(x1, y1, lane)}H${x2 - gap}${bend(x2 - gap, lane, y2)}` : bend(x1, y1, y2);
    return svg("path", { d: `M${x1},${y1}${way}m-6,-4l6,4l-6,4` });
  };
  const size = { width: rows.length * (WIDTH + gap) - gap, height: mostRows * (HEIGHT + ROW_GAP) };
  show("graph", svg("svg", size,
    ...[...places].flatMap(([index, { inputs }]) => inputs.map((input) => edge(input, index))),
    ...[...places.keys()].map((index) => svg("foreignObject", { ...corner(index), width: WIDTH, height: HEIGHT }, node(status, index)))));
}

/** @param {Status} status */
export function showWorkers({ workers, operators }) {
  const isCluster = workers.some((it) => it.process > 0);
  show("workers", ...workers.map(({ process, load, keys, stuck }, index) => {
    const isStuck = stuck !== null && stuck.seconds >= 1;
    const doing = isStuck ? `stuck in ${operators[stuck.operator].id}${stuck.callback ? `, on ${stuck.callback.key}` : ""}` : `${count(keys)} ${plural(keys, "key")}`;
    return html("li", { class: isStuck ? "bad" : "" }, `Worker ${index}${isCluster ? `, process ${process}` : ""} `, html("span", { class: "soft" }, `${percent(load)} busy · ${doing}`), bar(load));
  }));
}
