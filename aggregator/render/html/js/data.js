// What content.py and details.py packed, as objects.

const packed = JSON.parse(byId("data").textContent);
const NOUN = packed.evidence.noun;

function unpack({ columns, rows }) {
  return rows.map((cells) => {
    const row = {};
    cells.forEach((cell, i) => (row[columns[i]] = typeof cell === "string" ? packed.values[parseInt(cell, 16)] : cell));
    return row;
  });
}

const data = Object.fromEntries(Object.entries(packed.tables).map(([name, table]) => [name, unpack(table)]));

const caseName = (id, impl) => ([null, "fleetbench", "unknown"].includes(impl) ? (id ?? "") : `${id} ${impl}`);
const cubed = (text) => text.replace(/\b(\d+)x\1x\1\b/, "$1³");
const shortId = (id) => id.replace(/^([A-Z]+-[0-9a-f]{8})-[0-9a-f]{4}-.*/, "$1");
for (const item of [...data.cases, ...data.faults, ...data.coverage, ...data.skus]) {
  item.case = caseName(item.case_id, item.impl);
}
for (const item of [...data.spreads, ...data.days]) Object.assign(item, data.cases[item.case_number]);

for (const [number, device] of data.devices.entries()) {
  const name = device.node != null && device.slot != null ? `${device.node}/${device.slot}` : shortId(device.id);
  Object.assign(device, { number, name, faults: [], cases: device.cases ?? [] });
}
// Devices with one cause share a rank, and so stand together, in the order of their places.
const groupRanks = new Map();
for (const fault of data.faults) {
  const device = data.devices[fault.number];
  if (!groupRanks.has(fault.group)) groupRanks.set(fault.group, groupRanks.size);
  device.faults.push(fault);
  device.rank ??= groupRanks.get(fault.group);
}
for (const device of data.devices) device.kinds = [...new Set(device.faults.flatMap((fault) => fault.kinds))];

const nodesByName = new Map(data.nodes.map((node) => [node.node, node]));
const devicesById = new Map(data.devices.map((device) => [device.id, device]));
const devicesByNode = Map.groupBy(data.devices, (device) => device.node);
const STANDINGS = ["failing", "not_measured", "stale", "not_judged", "passing"];
const worstFirst = sorted(sorted(data.devices, (device) => device.rank), (device) => STANDINGS.indexOf(device.standing));

/** Its latest result in each case but those of links, where a failure may be its partner's. */
function resultsOf({ cases, statuses, details }) {
  const results = cases.map((case_number, i) => ({
    ...data.cases[case_number],
    case_number,
    status: statuses[i],
    rate: details.rates[i],
    peer_rate: details.peer_rates[i],
    difference: details.differences[i],
    severity: details.severities[i],
  }));
  return results.filter((result) => !result.is_link);
}

/** The column of `coverage` that counts a status. */
function outcomeOf(status) {
  if (["busy", "lost", "pending"].includes(status)) return "missing";
  return { ok: "verified", unsupported: "unsupported" }[status] ?? "failed";
}

async function inflate(line) {
  const bytes = Uint8Array.from(atob(line), (char) => char.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

/** Gives these devices, and the others of their blocks, their `details`. */
async function unpackDetails(devices) {
  const lines = byId("details").textContent.split("\n");
  for (const block of new Set(devices.map((device) => Math.floor(device.number / packed.block_devices)))) {
    for (const [i, details] of (await inflate(lines[block])).entries()) {
      data.devices[block * packed.block_devices + i].details = details;
    }
  }
}
