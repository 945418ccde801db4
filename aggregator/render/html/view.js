// What is shown. It stands in the address, so reload, Back and a link that is sent all keep it.

const FILTERS = {
  q: "text",
  show: "devices",
  sku: "SKU",
  kind: "finding",
  action: "action",
  group: "group",
  rack: "rack",
  case: "case",
  outcome: "result",
  verdict: "node",
};
const KEYS = [...Object.keys(FILTERS), "sort", "node_sort", "gpu", "node", "theme"];
const view = {};

function readView() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const key of KEYS) view[key] = given.get(key) ?? "";
}

/** Typing replaces the last step, so that Back does not undo it letter by letter. */
function go(next, how = "pushState") {
  const kept = Object.entries(next).filter(([, value]) => value);
  history[how](null, "", `#${new URLSearchParams(kept)}`);
  draw();
}

const change = (changes, how) => go({ ...view, ...changes }, how);

function filterWords() {
  const words = Object.entries(FILTERS).flatMap(([key, noun]) => (view[key] ? [`${noun}: ${view[key]}`] : []));
  return words.length ? [` Filtered by ${words.join("; ")}. `, link({}, "Clear")] : [];
}

const lowered = (texts) => texts.filter((text) => text != null).map((text) => text.toLowerCase());
const WHOLE_NAMES = new Set(lowered([...data.devices, ...data.nodes].flatMap((item) => [item.sku, item.node, item.rack])));

/** Each word must match, and commas give a choice. A whole name matches only itself: L4 is no L40S. */
function matches(names, texts) {
  if (!view.q) return true;
  const [own, text] = [lowered(names), lowered([...names, ...texts]).join(" ")];
  const isMatch = (word) => (WHOLE_NAMES.has(word) ? own.includes(word) : text.includes(word));
  const choices = view.q.toLowerCase().split(/(?<!,)\s+/).map((words) => words.split(/,\s*/).filter(Boolean));
  return choices.every((words) => !words.length || words.some(isMatch));
}

const allows = (key, ...values) => !view[key] || values.includes(view[key]);
const hasOutcome = (result) => allows("case", result.case) && allows("outcome", outcomeOf(result.status));

const passesFilters = (device) =>
  allows("sku", device.sku) &&
  allows("kind", ...device.kinds) &&
  allows("action", isToActOn(device) && device.action) &&
  allows("group", ...device.groups) &&
  allows("rack", device.rack) &&
  allows("verdict", nodesByName.get(device.node)?.verdict) &&
  (!(view.case || view.outcome) || resultsOf(device).some(hasOutcome)) &&
  matches(
    [device.node, device.sku, device.rack],
    [device.id, device.serial, device.pci, device.driver, device.case, device.cause, ...device.kinds],
  );

const LISTS = new Map([
  ["unmeasured", ["Devices that could not be measured", (device) => device.level === "gap"]],
  ["untested", ["Devices not tested in the last run", (device) => device.is_untested]],
  ["stale", ["Devices not verified within --max-age", (device) => device.is_stale]],
  ["all", ["All devices", () => true]],
]);

/** The title of the list of devices, and the test for it. A warning is listed when it is asked for. */
function chosenList() {
  if (LISTS.has(view.show)) return LISTS.get(view.show);
  const wantsWarnings = view.kind === "warning" || view.group.startsWith("warning");
  return wantsWarnings ? ["Devices with a warning", () => true] : ["Devices to act on", isToActOn];
}
