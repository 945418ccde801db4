// What is shown. It stands in the address, so reload, Back and a link that is sent all keep it.

const FILTERS = {
  q: "Search",
  show: "List",
  sku: "SKU",
  kind: "Finding",
  action: "Action",
  group: "Cause",
  rack: "Rack",
  case: "Case",
  outcome: "Result",
  verdict: "Node's verdict",
};
const KEYS = [...Object.keys(FILTERS), "sort", "node_sort", "gpu", "node", "chart", "theme"];
const NO_LOOKUP = { gpu: "", node: "", chart: "" };
const view = {};

function readView() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const key of KEYS) view[key] = given.get(key) ?? "";
}

/** Typing replaces the last step, so that Back does not undo it letter by letter. */
function go(next, how = "pushState") {
  const kept = Object.entries(next).filter(([, value]) => value);
  history[how](how === "pushState" ? { hasPrevious: true } : history.state, "", addressOf(kept));
  draw();
}

const change = (changes, how) => go({ ...view, ...changes }, how);

// Each list has a title, a test, and whether it is about what was not tested.
const LISTS = new Map([
  ["fail", ["To act on", (device) => device.verdict === "fail"]],
  ["warned", ["With a warning", (device) => device.kinds.includes("warning")]],
  ["incomplete", ["Incomplete", (device) => device.verdict === "incomplete", true]],
  ["untested", ["Untested in the last run", (device) => device.untested != null, true]],
  ["overdue", [`Not verified within ${packed.evidence.max_age}`, (device) => device.is_overdue, true]],
  ["pass", ["Passing", (device) => device.verdict === "pass"]],
  ["all", [`All ${NOUN}s`, () => true]],
]);
const FIRST_LIST = [...LISTS.keys()].find((name) => data.devices.some(LISTS.get(name)[1]) && name !== "pass") ?? "all";

/** A search looks among all devices. Otherwise the page opens on the gravest list that has any. */
function chosenList() {
  if (LISTS.has(view.show)) return view.show;
  return ["q", "kind", "group", "rack", "case", "verdict"].some((key) => view[key]) ? "all" : FIRST_LIST;
}

const isFiltered = () => Object.keys(FILTERS).some((key) => view[key]);
const allows = (key, ...values) => !view[key] || values.includes(view[key]);
const hasOutcome = (device) => (case_number, i) =>
  allows("case", data.cases[case_number].case) && allows("outcome", outcomeOf(device.statuses[i]));
/** As the lines under "What to do" count them: its worst fault, and its warnings. */
const groupsOf = ({ faults }) => faults.filter((fault, i) => i === 0 || fault.severity !== "fail").map((fault) => fault.group);

function matchingDevices() {
  const isFound = searchFor(view.q);
  return worstFirst.filter(
    (device) =>
      allows("sku", device.sku) &&
      allows("kind", ...device.kinds) &&
      allows("action", device.action) &&
      allows("group", ...groupsOf(device)) &&
      allows("rack", device.rack) &&
      allows("verdict", nodesByName.get(device.node)?.verdict) &&
      (!(view.case || view.outcome) || device.cases.some(hasOutcome(device))) &&
      isFound(device),
  );
}

/** A button for each filter that is on, which turns it off. */
function drawChosen() {
  const button = ([key, noun]) => {
    const text = `${noun}: ${key === "show" ? (LISTS.get(view.show)?.[0] ?? view.show) : view[key]}`;
    const click = () => change({ [key]: "", ...NO_LOOKUP });
    return html("button", { type: "button", class: "filter", title: "Clear this filter", click }, text);
  };
  const buttons = Object.entries(FILTERS).filter(([key]) => view[key]).map(button);
  const clear = html("button", { type: "button", class: "clear", click: () => go({ theme: view.theme }) }, "Clear all");
  put(byId("chosen"), buttons.length > 0 && [html("span", {}, "Filtered by"), buttons, clear]);
}
