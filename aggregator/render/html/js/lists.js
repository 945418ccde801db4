// The lists of devices and of nodes.

const KINDS = {
  corruption: "A wrong result, or a digest that its peers do not share",
  failure: "A case hung or crashed",
  history: "Slower than its own past",
  peer: "Slower than the other devices of its SKU",
  reference: "Far slower than a sound card of its SKU",
  intermittent: "Slow or failing on some nights",
  health: "Its driver reports a fault",
  link: "A fault of its links to other GPUs or nodes",
  fleet: "Slower, together with others of its SKU",
  warning: "Shown, and changes no verdict",
  missing: "Gone from a node that answers",
};

const kindChip = (kind) => chip(kind, kind === "warning" ? "incomplete" : "fail", KINDS[kind]);
const actionChip = (device) => chip(device.verdict === "fail" ? device.action : device.verdict, device.verdict);
const deviceLink = (device, text = device.name) => link({ gpu: device.id }, text);
const lastPass = (device) => device.verified_at ?? "never";

/** The onset of its oldest fault. A warning counts only on a device that does not fail. */
function sinceOf({ faults }) {
  const onsets = faults.filter((fault) => fault.severity === faults[0].severity).map((fault) => fault.since_minute);
  return onsets.length ? Math.min(...onsets) : null;
}

function faultWords(fault, isDated, owner) {
  const loss = fault.change_pct != null && html("b", {}, `${(-fault.change_pct).toFixed(1)}% slow: `);
  const isOld = packed.made_minute - fault.measured_minute > 2 * 24 * 60;
  const details = notes(
    fault.case !== "" && cubed(fault.case) + (fault.cases > 1 ? ` and ${fault.cases - 1} more` : ""),
    isDated && `since ${day(fault.since_minute)}`,
    isOld && `last seen ${day(fault.measured_minute)}`,
  );
  return html("p", { class: "fault" }, kindChip(fault.kinds[0]), owner && [owner, ": "], loss, fault.cause, details);
}

/** Why it is untested or incomplete. The two reasons are often the same. */
function doubtsOf({ reason, untested }) {
  const isSaid = reason != null && untested?.endsWith(reason.replace(/^\w+: /, ""));
  return present([untested, !isSaid && reason]).join("; ");
}

const PLACE_COLUMNS = [
  {
    title: "Device",
    style: "name",
    key: (device) => device.number,
    cell: (device) => [html("b", {}, deviceLink(device)), device.name !== shortId(device.id) && html("code", {}, shortId(device.id))],
  },
  { title: "Rack", style: "tight titled", key: (device) => device.rack },
  { title: "Slot", style: "tight titled", key: (device) => device.pci },
  { title: "Serial", style: "tight titled", key: (device) => device.serial },
  { title: "SKU", style: "tight", key: (device) => device.sku },
].filter((column) => data.devices.some((device) => column.key(device) != null));

const FAULT_COLUMNS = [
  { title: "Action", style: "tight first", key: (device) => `${VERDICTS.indexOf(device.verdict)} ${device.action}`, cell: actionChip },
  { title: "Since", style: "tight titled", key: sinceOf, cell: (device) => sinceOf(device) != null && day(sinceOf(device)) },
  {
    title: "Cause",
    style: "words",
    key: (device) => device.faults[0]?.cause ?? (doubtsOf(device) || null),
    cell: (device) =>
      device.faults.length
        ? device.faults.map((fault) => faultWords(fault, device.faults.length > 1))
        : doubtsOf(device) || notes(`last verified ${lastPass(device)}`),
  },
];

const GAP_COLUMNS = [
  { title: "Verdict", style: "tight first", key: (device) => VERDICTS.indexOf(device.verdict), cell: (device) => chip(device.verdict, device.verdict) },
  { title: "Last pass", style: "tight titled", key: (device) => device.verified_at ?? "", cell: lastPass },
  { title: "Reason", style: "words", key: doubtsOf },
];

const NODE_COLUMNS = [
  { title: "Node", style: "name", key: (node) => node.node, cell: (node) => html("b", {}, link({ node: node.node }, node.node)) },
  { title: "Rack", style: "tight titled", key: (node) => node.rack },
  { title: "Devices", style: "tight", key: (node) => node.devices, cell: (node) => joined([count(node.devices), node.sku], " × ") },
  { title: "Verdict", style: "tight first", key: (node) => VERDICTS.indexOf(node.verdict), cell: (node) => chip(node.verdict, node.verdict) },
  { title: "Reason", style: "words", key: (node) => node.reason },
].filter((column) => column.title !== "Rack" || data.nodes.some((node) => node.rack != null));

/** A list's lead, and its table. `sortKey` is where the view keeps its order. */
function drawList(section, noun, items, all, columns, sortKey) {
  const order = view[sortKey];
  const share = items.length < all ? `${count(items.length)} of ` : "";
  const by = order ? `by ${order.replace(/^-/, "").toLowerCase()}` : "worst first";
  part(section, "lead").textContent = `${share}${plural(all, noun)}, ${by}.`;
  // Nobody wants a whole sound fleet on paper without having asked for it.
  const isWholeFleet = !isFiltered() && all === data[section === "act" ? "devices" : "nodes"].length;
  const printed = isWholeFleet ? items.filter((item) => item.verdict !== "pass").length : items.length;
  return sortableTable(section, columns, items, order, (next) => change({ [sortKey]: next }), printed);
}

function drawDevices(matching) {
  const [title, isListed, isAboutGaps] = LISTS.get(chosenList());
  const [devices, all] = [matching.filter(isListed), data.devices.filter(isListed).length];
  document.querySelector("#act h2").textContent = chosenList() === "all" && devices.length < all ? `${NOUN}s that match` : title;
  const table = drawList("act", NOUN, devices, all, [...PLACE_COLUMNS, ...(isAboutGaps ? GAP_COLUMNS : FAULT_COLUMNS)], "sort");
  const names = (key) => devices.map((device) => device[key]);
  const others = html("button", { type: "button", click: () => change({ show: "all" }) }, `List all ${count(matching.length)} that match`);
  show(
    "act",
    devices.length
      ? [copiers({ node: names("node"), id: names("id"), serial: names("serial") }), table]
      : html("p", { class: "card empty" }, all ? "None of them matches the filter. " : "There are none. ", matching.length > 0 && others),
  );
  return devices;
}

/** Those of the listed devices, unless the list is only the one that the page opens on. */
function drawNodes(matching, listed) {
  const hosts = new Set((view.show ? listed : matching).map((device) => device.node));
  const nodes = data.nodes.filter((node) => hosts.has(node.node));
  const table = drawList("nodes", "node", nodes, data.nodes.length, NODE_COLUMNS, "node_sort");
  show("nodes", nodes.length ? [copiers({ node: nodes.map((node) => node.node) }), table] : nothing("No node to show."));
}
