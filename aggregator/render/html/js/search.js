// The search box. It takes the names that the commands take, and any part of a device's text.

const MOST_HOSTS = 100_000;
const lowered = (texts) => texts.filter((text) => text != null).map((text) => text.toLowerCase());

/** The names that a hostlist such as gpu[01-04,9] stands for. */
function expandHostlist(item) {
  const parts = item.match(/^(.*?)\[(\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*)\](.*)$/);
  if (!parts) return [item];
  const [, start, ranges, rest] = parts;
  const [ends, names] = [expandHostlist(rest), []];
  for (const range of ranges.split(",")) {
    const [first, last = first] = range.split("-");
    for (let step = 0; step <= last - first && names.length < MOST_HOSTS; step++) {
      for (const end of ends) names.push(start + String(Number(first) + step).padStart(first.length, "0") + end);
    }
  }
  return names;
}

/** Its node, with or without the domain; and on that node its index and its address. */
function placesOf({ node, slot, pci }) {
  const hosts = node == null ? [] : [...new Set([node, node.split(".")[0]])];
  const slots = present([slot, pci, pci?.replace(/^0000:/, "")]);
  return lowered([...hosts, ...hosts.flatMap((host) => slots.map((each) => `${host}/${each}`))]);
}

function indexed(device) {
  const names = lowered([device.sku, device.rack, device.verdict, device.action]);
  const causes = device.faults.flatMap((fault) => [fault.cause, fault.case, fault.group]);
  const texts = [device.node, device.id, device.serial, device.pci, device.driver, device.reason, device.untested];
  const text = lowered([device.sku, device.rack, ...texts, ...causes, ...device.kinds]).join(" ");
  return { names: [...placesOf(device), ...names], text };
}

let index; // made by the first search, so that the page opens without it

function makeIndex() {
  const entries = data.devices.map(indexed);
  const wholeNames = new Set([...Object.keys(ADVICE), ...VERDICTS]);
  for (const { names } of entries) for (const name of names) wholeNames.add(name);
  return { entries, wholeNames };
}

/**
 * A test for devices. Each word must match, and commas give a choice, as do spaces between nodes.
 * A whole name matches only itself: gpu1 is not gpu10, and L4 is no L40S.
 */
function searchFor(query) {
  if (!query.trim()) return () => true;
  index ??= makeIndex();
  const words = query.toLowerCase().replace(/\s*,\s*/g, ",").split(/\s+/);
  const choices = words.map((word) => word.match(/(?:\[[^[\]]*\]|[^,])+/g) ?? []).filter((items) => items.length);
  const hosts = new Set(lowered(data.nodes.flatMap(({ node }) => [node, node.split(".")[0]])));
  const isPlace = (item) => expandHostlist(item).some((name) => hosts.has(name.split("/")[0]));
  const { true: places = [], false: others = [] } = Object.groupBy(choices, (items) => items.every(isPlace));
  const tests = [places.flat(), ...others].filter((items) => items.length).map(anyOf);
  return (device) => tests.every((test) => test(index.entries[device.number]));
}

function anyOf(items) {
  const names = new Set(items.flatMap(expandHostlist));
  const fragments = items.filter((item) => !index.wholeNames.has(item));
  return (entry) => entry.names.some((name) => names.has(name)) || fragments.some((item) => entry.text.includes(item));
}
