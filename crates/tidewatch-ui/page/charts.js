// Draws the line charts of the job's history, and the bar charts of the timers that are due.

import { byId, empty, html, show, svg } from "./dom.js";
import { OUTCOMES } from "./rules.js";
import { brief, bytes, count, duration, instant, timeOfDay } from "./words.js";

const [HEIGHT, TOP, BOTTOM, LEFT] = [140, 8, 120, 54];
const COLOURS = 6;
/** A longer history is averaged down to this many points, which also keeps a rate from flickering. */
const MOST_POINTS = 120;

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {number} index
 */
function coloured(element, index) {
  element.style.setProperty("--series", `var(--series-${index % COLOURS})`);
  return element;
}

/**
 * @param {string} id
 * @param {number} most
 * @param {(value: number) => string} format
 * @param {[string, string]} ends
 * @param {string} label
 */
function axes(id, most, format, ends, label) {
  const [width, power] = [byId(id).clientWidth, 10 ** Math.floor(Math.log10(most || 1))];
  const top = power * ([1, 2, 3, 4, 6, 8].find((round) => round * power >= most) ?? 10);
  const y = (/** @type {number} */ value) => BOTTOM - (Math.max(0, value) / top) * (BOTTOM - TOP);
  const grid = [0, top / 2, top].flatMap((value) => [
    svg("line", { x1: LEFT, x2: width, y1: y(value), y2: y(value) }),
    svg("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, format(value)),
  ]);
  const chart = svg("svg", { class: "chart", viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": label }, ...grid,
    svg("text", { x: LEFT, y: HEIGHT - 4 }, ends[0]),
    svg("text", { x: width, y: HEIGHT - 4, "text-anchor": "end" }, ends[1]));
  return { chart, y, x: (/** @type {number} */ share) => LEFT + share * (width - LEFT) };
}

/**
 * @param {string} id
 * @param {Series[]} all
 * @param {(value: number) => string} format
 * @param {string} ifEmpty
 */
function lines(id, all, format, ifEmpty) {
  const series = all.filter((it) => it.points.length > 1);
  if (!series.length) return show(id, empty(ifEmpty));
  const points = series.flatMap((it) => it.points);
  const [from, to] = [Math.min(...points.map((it) => it[0])), Math.max(...points.map((it) => it[0]))];
  const latest = series.map((it) => `${it.name} ${it.legend ?? format(it.points[it.points.length - 1][1])}`);
  const { chart, x, y } = axes(id, Math.max(...points.map((it) => it[1])), format, [timeOfDay(from), timeOfDay(to)], latest.join(", "));
  series.forEach((it, index) => {
    const path = it.points.map(([at, value]) => `${x((at - from) / (to - from || 1))},${y(value)}`);
    chart.append(coloured(svg("polyline", { points: path.join(" ") }), index));
  });
  show(id, chart, html("ul", { class: "legend" }, ...latest.map((text, index) => coloured(html("li", {}, text), index))));
}

/**
 * @param {Point[]} history
 * @param {Status} status
 * @param {Rule[] | null} rules A monitor's rules, or null for a library job.
 */
export function showHistory(history, status, rules) {
  const stride = Math.ceil(history.length / MOST_POINTS);
  const points = history.filter((_, index) => (history.length - 1 - index) % stride === 0);
  const last = points.at(-1)?.operators ?? {};
  const owners = (rules ?? status.operators.map((operator) => ({ operator, label: operator.id }))).filter((it) => Object.hasOwn(last, it.operator.id));
  /** @type {(name: string, value: (point: Point) => number | undefined) => Series} */
  const series = (name, value) => ({ name, points: points.filter((it) => value(it) !== undefined).map((it) => [it.at, value(it) ?? 0]) });
  const [rates, pending] = /** @type {Series[][]} */ ([[], []]);
  for (const { operator: { id, counts }, label } of owners) {
    const whose = owners.length > 1 ? `${label}: ` : "";
    for (const [name, total] of Object.entries(last[id].outcomes).filter(([name]) => !rules || OUTCOMES.includes(name))) {
      const totalAt = (/** @type {Point} */ point) => point.operators[id]?.outcomes[name] ?? 0;
      rates.push({
        name: whose + name,
        legend: `${count(counts.counters[name] ?? total)} in all`,
        points: points.slice(1).map((it, index) => [it.at, (totalAt(it) - totalAt(points[index])) * 1000 / (it.at - points[index].at)]),
      });
    }
    // Keys include those that are closed and only remembered, so a function's own gauges tell better what is pending.
    const gauges = Object.keys(last[id].gauges);
    pending.push(...gauges.map((name) => series(whose + name, (it) => it.operators[id]?.gauges[name] ?? 0)));
    if (!rules && !gauges.length) pending.push(series(`${whose}keys`, (it) => it.operators[id]?.keys));
  }
  lines("outcomes", rates, brief, `No outcome has been charted since ${instant(status.since)}.`);
  lines("pending", pending, brief, "There is nothing to chart yet.");
  const noCheckpoint = status.has_checkpoints ? "There is nothing to chart yet." : "This job takes no checkpoints.";
  lines("checkpoint-size", [series("now", (it) => it.checkpoint?.bytes)], bytes, noCheckpoint);
  lines("checkpoint-duration", [series("last", (it) => it.checkpoint?.seconds)], (it) => duration(it * 1000), noCheckpoint);
}

/** @param {Upcoming[]} all */
export function showUpcoming(all) {
  const charts = all.flatMap(({ operator, clock, steps, step_ms, overdue, later, is_exact }) => {
    const [about, total] = [is_exact ? "" : "about ", steps.reduce((sum, it) => sum + it, 0)];
    const caption = [`${operator}: ${about}${count(total)} in steps of ${duration(step_ms)}`,
      overdue && `${count(overdue)} about to fire`, later && `${count(later)} later`].filter(Boolean).join(", ");
    const ends = /** @type {[string, string]} */ ([clock === "event" ? "the watermark" : "now", `+${duration(step_ms * steps.length)}`]);
    const { chart, x, y } = axes("upcoming", Math.max(...steps), brief, ends, caption);
    const width = Math.min(40, Math.max(1, x(1 / steps.length) - x(0) - 2));
    steps.forEach((value, index) => chart.append(svg("rect", { x: x(index / steps.length) + 1, y: y(value), width, height: y(0) - y(value), rx: 1.5 })));
    return [coloured(chart, 0), html("ul", { class: "legend" }, coloured(html("li", {}, caption), 0))];
  });
  show("upcoming", ...(charts.length ? charts : [empty("No deadline is set.")]));
}
