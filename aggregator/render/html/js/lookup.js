// The view of one device, and of one node.

const shellWord = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const command = (words, name) => html("code", { class: "command" }, `fleetbench ${words} ${shellWord(name)}`);
const block = (name, title, ...content) => html("div", { class: `card block ${name}` }, html("h3", {}, title), content);
const withUnit = (value, unit) => (value == null ? null : `${count(value)} ${unit}`);
const neighboursOf = (device) => (device.node == null ? [device] : devicesByNode.get(device.node));
const EXPECTED_FROM = { level: "its own level", peer: "its peers' rate", reference: "the reference rate" };

function factList(facts) {
  const fact = ([name, value]) => value != null && html("div", {}, html("dt", {}, name), html("dd", {}, value));
  return html("dl", { class: "facts" }, Object.entries(facts).map(fact));
}

function failureWords({ minutes, failures }) {
  const failed = failures.flatMap((status, i) => (status ? [`${day(minutes[i])} ${status}`] : []));
  const earlier = failed.length > 6 ? "Earlier ones, then " : "";
  return failed.length > 0 && html("p", { class: "fail toned" }, `× ${earlier}${failed.slice(-6).join(", ")}`);
}

function historyBlock(chart, result) {
  const { minutes, since_minute: since, expected, failures, results } = chart;
  const shared = { minutes, since, span: (top) => top / 25 };
  const isFlagged = result.severity != null;
  const charts = [
    historyChart("Rate", result.unit, chart.rates, { ...shared, expected, failures, isFlagged, format: figure }),
    historyChart("Temperature", "°C", chart.temperatures_c, { ...shared, span: () => 10 }),
    historyChart("Clock", "MHz", chart.clocks_mhz, shared),
  ];
  const legend = joined([
    (minutes.length < results ? `${minutes.length} of ` : "") + plural(results, "result"),
    expected != null && `the dashed line is ${EXPECTED_FROM[chart.expected_from]}, ${figure(expected)}`,
  ]);
  const title = `History of ${cubed(result.case)}`;
  return block("history", title, html("small", {}, legend), html("div", { class: "charts" }, charts), failureWords(chart));
}

/** Coloured only where the judge has a finding. */
const judged = ({ severity }, text) =>
  html("span", { class: severity && `toned ${severity === "fail" ? "fail" : "incomplete"}` }, text);

function rateBlock(device, results, chosen) {
  const charted = new Set(device.details.charts.map((chart) => chart.case_number));
  const name = ({ case: name, case_number }) => {
    if (!charted.has(case_number)) return cubed(name);
    const click = () => change({ chart: name }, "replaceState");
    const marks = { "aria-pressed": case_number === chosen?.case_number, "data-focus": `chart ${case_number}` };
    return html("button", { type: "button", title: "Show its history", click, ...marks }, cubed(name));
  };
  const cells = (result) => [
    name(result),
    result.rate == null ? judged(result, result.status) : [judged(result, figure(result.rate)), " ", html("small", {}, result.unit)],
    result.peer_rate != null && figure(result.peer_rate),
    result.difference != null && judged(result, signed(result.difference)),
  ];
  const hint = results.length > 1 && charted.size > 0 && html("small", {}, "Choose an underlined case for its history.");
  return block("rates", "Latest results", hint, plainTable(["Case", "Latest", "Peers", "Against them"], results.map(cells), "numbers"));
}

function incidentBlock(incidents, isOfNode) {
  if (!packed.is_today) return null;
  const who = ({ id }) => (devicesById.has(id) ? deviceLink(devicesById.get(id)) : `${shortId(id)}, since retired`);
  const line = (incident) =>
    html(
      "p",
      { class: "incident" },
      incident.closed === "open" ? chip("open", "fail") : chip("closed", "quiet"),
      isOfNode && [who(incident), ": "],
      `${incident.kind}: ${incident.cause}`,
      notes(
        `opened ${incident.opened.slice(0, 10)}`,
        incident.closed !== "open" && incident.closed,
        `action: ${incident.action}`,
        incident.drained !== "-" && `drained ${incident.drained}`,
      ),
    );
  return block("incidents", "Incidents", incidents.length ? incidents.map(line) : html("small", {}, "None."));
}

function deviceView(device) {
  const [results, { charts }] = [resultsOf(device), device.details];
  const chart = charts.find((each) => data.cases[each.case_number].case === view.chart) ?? charts[0];
  const doubts = doubtsOf(device);
  const facts = factList({
    Node: device.node && link({ node: device.node }, device.node),
    Rack: device.rack,
    Slot: device.pci,
    Serial: device.serial,
    SKU: device.sku,
    Driver: device.driver,
    VBIOS: device.vbios,
    Link: device.link,
    NVLinks: device.nvlinks,
    "Power limit": withUnit(device.power_limit_w, "W"),
    "Hottest in its last run": withUnit(device.temperature_c, "°C"),
    "ECC errors in its last result": device.ecc_errors,
    "Last verified": lastPass(device),
    "Health last read": device.read_minute && timeOf(device.read_minute),
  });
  return [
    html(
      "div",
      { class: "card block" },
      html("h2", {}, deviceLink(device), " ", chip(device.verdict, device.verdict), " ", html("code", {}, device.id)),
      device.verdict === "fail" && html("p", { class: "advice" }, html("b", {}, device.action), `: ${ADVICE[device.action] ?? ""}`),
      device.faults.map((fault) => faultWords(fault, true)),
      doubts !== "" && html("p", { class: "fault" }, chip(device.untested ? "untested" : "incomplete", "incomplete"), doubts),
      facts,
      command("report device", device.id),
    ),
    chart && historyBlock(chart, results.find((result) => result.case_number === chart.case_number)),
    device.kinds.includes("link") && linkBlock(neighboursOf(device)),
    results.length > 0 && rateBlock(device, results, chart),
    incidentBlock(data.incidents.filter((incident) => incident.id === device.id), false),
  ];
}

const slotLink = (device) => deviceLink(device, device.slot == null ? device.name : `GPU ${device.slot}`);

/** Cases down, and the node's devices across. */
function nodeRates(devices) {
  const columns = devices.map((device) => new Map(resultsOf(device).map((result) => [result.case, result])));
  const cases = new Map(columns.flatMap((column) => [...column.values()].map((result) => [result.case, result.unit])));
  const cell = (result) =>
    result && [
      judged(result, result.rate == null ? result.status : figure(result.rate)),
      result.difference != null && html("small", {}, signed(result.difference)),
    ];
  const row = ([name, unit]) => [[cubed(name), html("small", {}, unit)], ...columns.map((column) => cell(column.get(name)))];
  if (!cases.size) return null;
  const lead = html("small", {}, "Under each rate is its difference from like devices.");
  return block("rates", "Latest results", lead, plainTable(["Case", ...devices.map(slotLink)], [...cases].map(row), "numbers matrix"));
}

function nodeView(node, devices) {
  const cells = (device) => [
    slotLink(device),
    actionChip(device),
    device.pci,
    device.serial,
    device.sku,
    withUnit(device.temperature_c, "°C"),
    device.link,
    lastPass(device),
  ];
  return [
    html(
      "div",
      { class: "card block" },
      html("h2", {}, link({ node: node.node }, node.node), " ", chip(node.verdict, node.verdict), " ", node.rack && html("code", {}, `rack ${node.rack}`)),
      node.verdict === "incomplete" && html("p", {}, node.reason),
      devices.map((device) => device.faults.map((fault) => faultWords(fault, true, slotLink(device)))),
      plainTable(["Device", "Verdict", "Slot", "Serial", "SKU", "Hottest", "Link", "Last verified"], devices.map(cells), "devices"),
      command("report findings --node", node.node),
    ),
    nodeRates(devices),
    linkBlock(devices),
    incidentBlock(data.incidents.filter((incident) => incident.node === node.node), true),
  ];
}

function drawLookup() {
  const [device, node] = [devicesById.get(view.gpu), nodesByName.get(view.node)];
  const devices = device ? neighboursOf(device) : node ? devicesByNode.get(node.node) : [];
  const isPacked = devices.some((each) => !each.details);
  byId("lookup").ariaBusy = isPacked;
  if (isPacked) {
    unpackDetails(devices).then(draw);
    return show("lookup");
  }
  const click = () => (history.state?.hasPrevious ? history.back() : change(NO_LOOKUP));
  const content = device ? deviceView(device) : node ? nodeView(node, devices) : nothing(`${view.gpu || view.node} is not on this page.`);
  show("lookup", html("button", { type: "button", class: "back", click }, "← Back"), content);
}
