// Charts in SVG. Positions are percentages, so a chart fits any width with no redrawing.

const percent = (share) => `${(100 * share).toFixed(2)}%`;
const tip = (text) => svg("title", {}, text);

/** Round values that span `low` to `high` in about `steps` steps. */
function ticks(low, high, steps) {
  const rough = (high - low) / steps;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const [first, last] = [Math.floor(low / step), Math.ceil(high / step)];
  return Array.from({ length: last - first + 1 }, (_, i) => (first + i) * step);
}

const scaleOf = (marks) => (value) => (value - marks[0]) / (marks.at(-1) - marks[0]);

const axisLevel = (mark, y) => [
  svg("line", { class: "rule", x2: "100%", y1: percent(y), y2: percent(y) }),
  svg("text", { x: -8, y: percent(y), dy: 4, "text-anchor": "end" }, mark.toLocaleString("en", { maximumSignificantDigits: 6 })),
];

/** The percentages from the median that an axis needs, to hold all of one SKU's cases. */
function spreadTicks(spreads, widest) {
  const ends = spreads.flatMap(({ bins, bin_pct, outliers }) => [
    ...bins.flatMap(([bin]) => [(bin - 0.5) * bin_pct, (bin + 0.5) * bin_pct]),
    ...outliers.map((outlier) => outlier.pct),
  ]);
  const low = ends.reduce((a, b) => Math.min(a, b), -2);
  const high = ends.reduce((a, b) => Math.max(a, b), 2);
  return ticks(Math.max(low, -widest), Math.min(high, widest), 7);
}

function spreadAxis(marks, spreads) {
  const x = scaleOf(marks);
  const isBeyond = (mark) => mark === marks[0] && spreads.some((spread) => spread.low_pct < mark);
  const label = (mark) =>
    svg("text", { x: percent(x(mark)), y: 12, "text-anchor": "middle" }, isBeyond(mark) && "≤", signed(mark, 0));
  return svg("svg", { height: 16, "aria-hidden": true }, marks.map(label));
}

/** A histogram of one case, with a dot for each outlier. */
function spreadChart(spread, marks, height) {
  const scale = scaleOf(marks);
  const x = (pct) => Math.max(0, Math.min(scale(pct), 1));
  const tallest = Math.max(...spread.bins.map(([, devices]) => devices));
  const floor = height - 7;
  const rules = marks.map((mark) => {
    const at = percent(x(mark));
    return svg("line", { class: mark ? "rule" : "expected", x1: at, x2: at, y2: height });
  });
  const bars = spread.bins.map(([bin, devices]) => {
    const [left, right] = [-0.45, 0.45].map((half) => x((bin + half) * spread.bin_pct));
    const tall = Math.max(2, ((floor - 3) * devices) / tallest);
    const box = { x: percent(left), width: percent(right - left), y: floor - tall, height: tall };
    const label = `${plural(devices, "device")} near ${signed(bin * spread.bin_pct)}`;
    return svg("rect", { class: "bar", ...box }, tip(label));
  });
  const dots = spread.outliers.map(({ pct, id, flagged }) => {
    const place = { cx: percent(x(pct)), cy: floor, r: flagged ? 5 : 3.5 };
    const dot = svg("circle", { class: flagged ? "flagged" : "outlier", ...place }, tip(`${devicesById.get(id)?.name}: ${signed(pct)}`));
    return svg("a", { href: addressOf({ gpu: id }), tabindex: -1 }, dot);
  });
  const summary = `${spread.case}: ${plural(spread.devices, "device")}, lowest ${signed(spread.low_pct)}`;
  return svg("svg", { height, role: "img", "aria-label": summary }, rules, bars, dots);
}

/** One quantity over time. Results stand evenly apart, since runs come in bursts. */
function historyChart(title, unit, values, { minutes, span, expected, since, failures, isFlagged, format = count, when = timeOf }) {
  const known = values.filter((value) => value != null);
  const latest = values.at(-1) != null && html("b", {}, ` ${format(values.at(-1))} ${unit}`);
  const caption = html("figcaption", {}, title, latest);
  if (!known.length && !failures?.some(Boolean)) return html("figure", {}, caption, html("small", {}, "Not recorded"));

  // An axis at least `span` long keeps noise from looking like a trend.
  const levels = [...(known.length ? known : [0]), expected ?? known[0] ?? 0];
  const [low, high] = [Math.min(...levels), Math.max(...levels)];
  const slack = Math.max(0, (span(high) || 1) - (high - low)) / 2;
  const marks = ticks(low - slack, high + slack, 4);
  const x = (i) => (minutes.length > 1 ? i / (minutes.length - 1) : 0.5);
  const y = (value) => 1 - scaleOf(marks)(value);
  const across = (value, style) =>
    svg("line", { class: style, x2: "100%", y1: percent(y(value)), y2: percent(y(value)) });
  const date = (i, anchor) =>
    svg("text", { x: percent(x(i)), y: "100%", dy: 19, "text-anchor": anchor }, day(minutes[i]));

  const points = values.flatMap((value, i) => (value == null ? [] : [[i, value]]));
  const line = points.map(([i, value]) => `${x(i)},${y(value)}`).join(" ");
  const dots = points.map(([i, value]) => {
    const isLast = i === minutes.length - 1;
    const place = { cx: percent(x(i)), cy: percent(y(value)), r: isLast ? 4 : 2 };
    const words = `${when(minutes[i])}: ${format(value)} ${unit}`;
    return svg("circle", { class: isLast && isFlagged ? "flagged" : "point", ...place }, tip(words));
  });
  const onset = since == null ? -1 : minutes.findIndex((minute) => minute >= since);
  const crosses = (failures ?? []).map((status, i) => {
    const place = { x: percent(x(i)), y: "100%", dy: 5, "text-anchor": "middle" };
    return status && svg("text", { class: "cross", ...place }, "×", tip(`${when(minutes[i])}: ${status}`));
  });
  const side = x(onset) > 0.5 ? "end" : "start";
  const onsetDate = { class: "since", x: percent(x(onset)), y: -5, "text-anchor": side };
  const summary = known.length ? `${title}: from ${format(known[0])} to ${format(known.at(-1))} ${unit}` : title;
  const chart = svg(
    "svg",
    { height: 104, role: "img", "aria-label": summary },
    known.length > 0 && marks.map((mark) => axisLevel(mark, y(mark))),
    expected != null && across(expected, "expected"),
    onset > 0 && svg("line", { class: "onset", x1: percent(x(onset)), x2: percent(x(onset)), y2: "100%" }),
    svg(
      "svg",
      { viewBox: "0 0 1 1", preserveAspectRatio: "none" },
      svg("polyline", { class: "trace", points: line }),
    ),
    onset > 0 && failures && svg("text", onsetDate, `since ${day(since)}`),
    dots,
    crosses,
    minutes.length > 1 ? [date(0, "start"), date(minutes.length - 1, "end")] : date(0, "middle"),
  );
  return html("figure", {}, caption, html("div", { class: "plot" }, chart));
}

/** A bar for each rate, from zero. */
function barChart(rows) {
  const top = Math.max(...rows.map((row) => row.rate));
  const bar = ({ label, rate, colour, figures }) => [
    html("span", {}, label),
    svg("svg", { height: 12, "aria-hidden": true }, svg("rect", { class: colour, width: percent(rate / top), height: 12 })),
    figures,
  ];
  return html("div", { class: "bars" }, rows.map(bar));
}

/** A line of rates for each SKU, over the number of tokens, which doubles in equal steps. */
function tokenChart(lines) {
  const points = lines.flatMap((line) => line.points);
  const counts = [...new Set(points.map((point) => point.tokens))].sort((a, b) => a - b);
  const marks = ticks(0, Math.max(...points.map((point) => point.rate)), 3);
  const x = (tokens) => scaleOf(counts.map(Math.log))(Math.log(tokens));
  const y = (rate) => 1 - scaleOf(marks)(rate);
  const label = (tokens) =>
    svg("text", { x: percent(x(tokens)), y: "100%", dy: 17, "text-anchor": "middle" }, count(tokens));
  const trace = ({ points, colour }) =>
    points.map((point, i) => {
      const [to, from] = [point, points[i - 1] ?? point].map((end) => [percent(x(end.tokens)), percent(y(end.rate))]);
      return [
        svg("line", { class: `leg ${colour}`, x1: from[0], y1: from[1], x2: to[0], y2: to[1] }),
        svg("circle", { class: colour, cx: to[0], cy: to[1], r: 3 }),
      ];
    });
  const levels = marks.map((mark) => axisLevel(mark, y(mark)));
  return html("div", { class: "plot" }, svg("svg", { height: 96, "aria-hidden": true }, levels, counts.map(label), lines.map(trace)));
}
