// The fleet as a whole: its map, its coverage, its SKUs and its distributions.

const isChosenSku = (item) => allows("sku", item.sku);
const LINK_STEPS = new Set(data.cases.filter((each) => each.is_link).map((each) => each.case));
const isLinkStep = (row) => LINK_STEPS.has(row.case);

function rackCard([rack, nodes]) {
  const square = ({ node, verdict, reason }) => {
    const title = [node, reason ?? verdict].join(": ");
    const marks = { class: verdict, title, "aria-label": title, tabindex: verdict === "fail" ? null : -1 };
    return fill(link({ node }, { fail: "×", incomplete: "?" }[verdict]), marks, []);
  };
  const failing = nodes.filter((node) => node.verdict === "fail").length;
  const words = `${count(failing)} of ${count(nodes.length)} fail`;
  const tally = failing > 0 && (rack == null ? words : link({ rack, verdict: "fail" }, words));
  const name = rack == null ? "Other nodes" : link({ rack }, rack);
  const isAlone = nodes.length === data.nodes.length && rack == null;
  return html(
    "div",
    { class: nodes.length > 60 ? "card rack wide" : "card rack" },
    !isAlone && html("h3", {}, name, html("small", {}, tally)),
    html("div", { class: "squares" }, nodes.map(square)),
  );
}

function drawMap() {
  const racks = [...Map.groupBy(sorted(data.nodes, (node) => node.node), (node) => node.rack)];
  const by = racks.some(([rack]) => rack) ? "by rack" : "by name. A label named rack would group them";
  byId("map").hidden = data.nodes.length < 2;
  part("map", "lead").textContent = `A square for each node, ${by}. × fails, and ? is incomplete.`;
  show("map", html("div", { class: "racks" }, sorted(racks, ([rack]) => rack).map(rackCard)));
}

// Cases are sized for each SKU, so the grid has one row for all sizes of a case.
const SIZE = /-(\d+(?:x\d+x\d+)?|auto)(?=[-+@ ]|$)/;

function coverageCell(row) {
  if (row.unsupported === row.expected) return html("small", { class: "cell" }, "unsupported");
  const viewOf = (outcome) => ({ show: "all", sku: row.sku ?? "", case: row.case, outcome });
  const level = row.failed ? "fail" : row.missing ? "incomplete" : "pass";
  const gaps = ["failed", "missing", "unsupported"]
    .filter((name) => row[name])
    .map((name) => html("small", {}, link(viewOf(name), `${count(row[name])} ${name}`)));
  const notes = [cubed(row.case.match(SIZE)?.[1] ?? ""), row.share];
  const rate = row.median == null ? ["no rate"] : [html("b", {}, row.median), ` ${row.unit}`];
  const tally = html("span", { class: "toned" }, link(viewOf("verified"), `${count(row.verified)}/${count(row.expected)}`));
  return html(
    "div",
    { class: `cell ${level}` },
    html("p", {}, html("span", {}, rate), tally),
    html("p", {}, html("small", {}, notes.filter(Boolean).join(" · ")), html("span", {}, gaps)),
  );
}

function coverageGrid(rows) {
  const skus = [...new Set(rows.map((row) => row.sku))];
  const lines = [...Map.groupBy(rows, (row) => row.case.replace(SIZE, ""))].map(([family, members]) => {
    const cells = skus.map((sku) => members.filter((row) => row.sku === sku).map(coverageCell));
    return html("tr", {}, html("th", { scope: "row" }, family), cells.map((cell) => html("td", {}, cell)));
  });
  const headings = ["Case", ...skus].map((name) => html("th", { scope: "col" }, name ?? "Not identified"));
  const table = html("table", { class: "grid" }, html("thead", {}, html("tr", {}, headings)), html("tbody", {}, lines));
  return html("div", { class: "card scroll", tabindex: 0, role: "group", "aria-label": "Coverage grid" }, table);
}

function drawCoverage() {
  const { true: steps, false: cases } = Object.groupBy(data.coverage.filter(isChosenSku), isLinkStep);
  const summary = html("summary", {}, "The steps of the link tests. Each node's view has them as heat maps.");
  show(
    "coverage",
    cases ? coverageGrid(cases) : !steps && nothing("Nothing has been measured."),
    steps && html("details", {}, summary, coverageGrid(steps)),
  );
}

function spreadCard([sku, spreads]) {
  const marks = spreadTicks(spreads, packed.widest_spread_pct);
  const strip = (spread) => {
    const facts = `${plural(spread.devices, NOUN)} · median ${figure(spread.median)} ${spread.unit}`;
    const chart = spreadChart(spread, marks, spreads.length > 2 ? 40 : 76);
    return html("div", { class: "strip" }, html("p", {}, cubed(spread.case), html("small", {}, facts)), chart);
  };
  const heading = html("div", { class: "strip" }, html("h3", {}, sku), spreadAxis(marks, spreads));
  return html("div", { class: "card" }, heading, spreads.map(strip));
}

function drawSpreads() {
  const skus = [...Map.groupBy(data.spreads.filter(isChosenSku), (spread) => spread.sku)];
  const cards = html("div", { class: "cards" });
  if (skus.length) show("spread", cards, paged("spread", cards, skus, spreadCard, 8));
  else show("spread", nothing(`That takes the rates of two ${NOUN}s of a SKU.`));
}

const TOKENS = /(?<=-\d+x)\d+(?=x\d)/; // a layer's shape is its outputs x the tokens x its inputs
const SKUS = [...new Set(data.skus.map((row) => row.sku))].sort(collator.compare);
const colourOf = (sku) => `colour${SKUS.indexOf(sku) % 6}`;

const familyOf = (row) => (row.case_name ? `${row.case_name} ${row.case.replace(TOKENS, "")}` : `~${row.case.replace(SIZE, "")}`);
const isByTokens = (rows) => rows[0].case_name && new Set(rows.map((row) => row.tokens)).size > 1;
for (const row of data.skus) row.tokens = Number(row.case.match(TOKENS)?.[0] ?? 1);
const SKU_FAMILIES = sorted([...Map.groupBy(sorted(data.skus, (row) => row.sku), familyOf)], ([name]) => name)
  .map(([, rows]) => rows)
  .filter((rows) => !isLinkStep(rows[0]))
  .filter((rows) => isByTokens(rows) || new Set(rows.map((row) => row.sku)).size > 1);

/** Bars from zero look alike when rates are 3% apart, so the difference is written out. */
function behind(row, rows) {
  const best = Math.max(...rows.map((each) => each.rate));
  return html("small", {}, row.rate < best && signed(100 * (row.rate / best - 1)));
}

function tokenFigure(rows) {
  const [{ case_name: name, case: id, unit }] = rows;
  const counts = sorted([...Map.groupBy(rows, (row) => row.tokens)], ([tokens]) => tokens);
  const lines = [...Map.groupBy(rows, (row) => row.sku)].map(([sku, own]) => ({
    sku,
    colour: colourOf(sku),
    points: sorted(own, (row) => row.tokens),
  }));
  const cell = (row, rivals) => row && [row.text, behind(row, rivals)];
  const cells = ({ sku, colour }) => [
    html("b", { class: colour }, sku),
    ...counts.map(([, rivals]) => cell(rivals.find((row) => row.sku === sku), rivals)),
  ];
  const caption = html("figcaption", {}, html("b", {}, name), ` ${id.replace(SIZE, "")}: ${unit} by tokens`);
  const table = plainTable(["Tokens", ...counts.map(([tokens]) => count(tokens))], lines.map(cells), "numbers");
  return html("figure", { class: "card" }, caption, tokenChart(lines), table);
}

function barFigure(rows) {
  const [{ case_name: name, case: id, unit }] = rows;
  const sizeOf = (row) => cubed(row.case.match(SIZE)?.[1] ?? "");
  const hasSizes = new Set(rows.map(sizeOf)).size > 1;
  const bar = (row) => ({
    label: hasSizes ? `${row.sku} ${sizeOf(row)}` : row.sku,
    rate: row.rate,
    colour: colourOf(row.sku),
    figures: [html("b", {}, row.text), behind(row, rows)],
  });
  const caption = html("figcaption", {}, html("b", {}, name ?? (hasSizes ? id.replace(SIZE, "") : cubed(id))), ` ${unit}`);
  return html("figure", { class: "card" }, caption, barChart(rows.map(bar)));
}

function drawSkus() {
  const cards = html("div", { class: "figures" });
  show("skus", cards, paged("skus", cards, SKU_FAMILIES, (rows) => (isByTokens(rows) ? tokenFigure : barFigure)(rows), 9));
}

function noteLeftOut() {
  const sections = { coverage: ["coverage", "report coverage"], spreads: ["spread", "query"], skus: ["skus", "report skus"] };
  for (const [name, [section, words]] of Object.entries(sections)) {
    const left = packed.left_out[name];
    if (left) part(section, "lead").append(` ${count(left)} more are left out: see fleetbench ${words}.`);
  }
}
