// A node's links as heat maps.

// The share of the fastest comparable cell from which each shade begins, the darkest first.
const SHADES = [0.95, 0.85, 0.6, 0.3, 0];

function linkCell(cell, rivals) {
  if (!cell) return null;
  const { rate, expected, fault, kind } = cell;
  const best = Math.max(...rivals.map((rival) => rival.rate ?? 0));
  const shade = rate == null ? "" : `shade${SHADES.findIndex((share) => rate >= share * best)}`;
  const title = joined([fault, kind, expected != null && `${figure(expected)} GB/s expected`], ", ").join("");
  const words = rate == null ? (fault ?? "–") : figure(rate);
  return html("span", { class: `heat ${fault ? "bad" : shade}`, title }, words, fault && rate != null && html("small", {}, fault));
}

function heatMap({ title, is_path, minute, names, rates }) {
  const cells = names.map(([row, column, fault, kind], i) => ({ row, column, fault, kind, rate: rates[i][0], expected: rates[i][1] }));
  const columns = [...new Set(cells.map((cell) => cell.column))].sort(collator.compare);
  const line = ([name, own]) => [
    name,
    // All paths of a node can be compared, and a collective only with the same one.
    ...columns.map((column) => linkCell(own.find((cell) => cell.column === column), is_path ? cells : own)),
  ];
  const lines = sorted([...Map.groupBy(cells, (cell) => cell.row)], ([name]) => name).map(line);
  const heading = (column) => (is_path ? `to ${column}` : nodesByName.has(column) ? link({ node: column }, column) : column);
  const caption = html("figcaption", {}, html("b", {}, title), notes("GB/s", [...new Set(cells.map((cell) => cell.kind))], day(minute)));
  return html("figure", {}, caption, plainTable([is_path ? "From" : "Test", ...columns.map(heading)], lines, is_path ? "matrix paths" : "matrix"));
}

/** The maps stand in the details of the node's first device. */
function linkBlock([{ details }]) {
  if (!details.links) return null;
  const lead = html("small", {}, "A stronger blue is faster. A red cell failed its test, and the findings say whose fault that is.");
  return block("links", "Links", lead, html("div", { class: "maps" }, details.links.map(heatMap)));
}
