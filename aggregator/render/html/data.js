// The JSON that content.py packed, as objects.

const packed = JSON.parse(document.getElementById("data").textContent);
const unpackCell = (cell) => (typeof cell === "string" ? packed.values[parseInt(cell, 16)] : cell);
const unpack = ({ columns, rows }) =>
  rows.map((cells) => Object.fromEntries(columns.map((name, i) => [name, unpackCell(cells[i])])));
const PARTS = ["devices", "flagged", "rates", "histories", "coverage", "spreads", "skus", "nodes"];
const data = Object.fromEntries(PARTS.map((name) => [name, unpack(packed[name])]));

const caseName = (id, impl) => ([null, "fleetbench", "unknown"].includes(impl) ? (id ?? "") : `${id} ${impl}`);
for (const item of [...data.flagged, ...data.coverage, ...data.spreads, ...data.skus]) {
  item.case = caseName(item.case_id, item.impl);
}

const nodesByName = new Map(data.nodes.map((node) => [node.node, node]));
const devicesById = new Map(data.devices.map((device) => [device.id, device]));
for (const [place, device] of data.devices.entries()) {
  Object.assign(device, { place, kinds: [], groups: [], rack: nodesByName.get(device.node)?.rack });
}
data.flagged = data.flagged.filter((device) => devicesById.has(device.id));
for (const more of [...data.flagged, ...data.rates.map(({ id, ...latest }) => ({ id, latest }))]) {
  Object.assign(devicesById.get(more.id) ?? {}, more);
}
for (const history of data.histories) Object.assign(devicesById.get(history.id) ?? {}, { history });

const isCutOff = (device) => !device.level && device.place < packed.flagged.total; // the flagged come first
const isToActOn = (device) => ["fault", "together"].includes(device.level);

/** The device's latest result in each case. */
function resultsOf({ latest }) {
  return (latest?.cases ?? []).map(([id, impl, unit], i) => ({
    case: caseName(id, impl),
    unit,
    status: latest.statuses[i],
    rate: latest.rates[i],
    peer_rate: latest.peer_rates[i],
  }));
}

/** The column of `coverage` that counts a status. */
function outcomeOf(status) {
  if (["busy", "lost", "pending"].includes(status)) return "missing";
  return { ok: "verified", unsupported: "unsupported" }[status] ?? "failed";
}

/** Says what the page's size limit left out of a part, and which command has it all. */
function overflow(name, command) {
  const left = packed[name].total - data[name].length;
  return left ? ` The page has no room for ${count(left)} more: see fleetbench ${command}.` : "";
}
