// Rates over time, from samples of totals.

import { card, empty, h } from "./dom.js";
import { duration } from "./format.js";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [570, 160, 78, 10, 138];
/** A rate over less time than this says more of the sampling than of the run. */
const SHORTEST_MICROSECONDS = 20_000;

/**
 * @param {string} title
 * @param {Sample[]} samples
 * @param {{ name: string, hue: string, total: (sample: Sample) => number }[]} series
 * @param {(perSecond: number) => string} format
 */
export function rateChart(title, samples, series, format) {
  const isApart = (/** @type {Sample} */ sample, /** @type {number} */ index) =>
    (samples[index + 1]?.microseconds ?? Infinity) - sample.microseconds >= SHORTEST_MICROSECONDS;
  const points = samples.filter((sample, index) => index === 0 || isApart(sample, index));
  const steps = points.slice(1).map((after, index) => ({ before: points[index] ?? after, after }));
  const rates = series.map(({ total }) =>
    steps.map(
      ({ before, after }) =>
        ((total(after) - total(before)) * 1e6) / Math.max(1, after.microseconds - before.microseconds),
    ),
  );
  const highest = Math.max(0, ...rates.flat());
  if (highest === 0) return card(title, empty("None in this time."));

  const [start, end] = [points[0]?.microseconds ?? 0, points.at(-1)?.microseconds ?? 0];
  const x = (/** @type {Sample} */ sample) =>
    LEFT + ((sample.microseconds - start) / Math.max(1, end - start)) * (WIDTH - LEFT);
  const y = (/** @type {number} */ rate) => BOTTOM - (rate / highest) * (BOTTOM - TOP);
  const rules = [0, highest / 2, highest].map((rate) => [
    h("line.rule", { x1: LEFT, x2: WIDTH, y1: y(rate), y2: y(rate) }),
    h("text", { x: LEFT - 8, y: y(rate) + 4, "text-anchor": "end" }, `${format(rate)}/s`),
  ]);
  const areas = series.map(({ hue }, which) => {
    const outline = steps.map(({ after }, index) => `V${y(rates[which]?.[index] ?? 0)} H${x(after)}`);
    return h(`path.series.${hue}`, { d: `M${LEFT},${BOTTOM} ${outline.join(" ")} V${BOTTOM}` });
  });
  const times = [
    h("text", { x: LEFT, y: HEIGHT - 6 }, start ? duration(start * 1e3) : "start"),
    h("text", { x: WIDTH, y: HEIGHT - 6, "text-anchor": "end" }, duration(end * 1e3)),
  ];
  const frame = {
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    role: "img",
    "aria-label": `${title}, at most ${format(highest)} a second`,
  };
  const legend = series.map(({ name, hue }) => h("span.faint", null, h(`span.swatch.${hue}`), name));
  return card(title, h("svg.chart", frame, rules, areas, times), h("p.row", null, legend));
}
