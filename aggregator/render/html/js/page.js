// Draws the sections, and keeps the controls and the view in step.

const CONTROLS = { q: "search", show: "show", sku: "sku", kind: "kind" };
const isDark = () => (view.theme ? view.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches);
const isLookup = () => Boolean(view.gpu || view.node);
let drawnSku; // the sections beneath the list depend on no other filter

function drawFleet() {
  const matching = matchingDevices();
  drawNodes(matching, drawDevices(matching));
  if (drawnSku === view.sku) return;
  drawnSku = view.sku;
  for (const drawSection of [drawCauses, drawTrends, drawCoverage, drawSkus, drawSpreads]) drawSection();
}

function draw() {
  // A button that was just used is drawn anew, and the keyboard should stay on it.
  const { focus } = document.activeElement.dataset;
  readView();
  for (const [key, id] of Object.entries(CONTROLS)) {
    byId(id).value = key === "show" ? chosenList() : view[key];
    byId(id).classList.toggle("on", view[key] !== "");
  }
  document.documentElement.dataset.theme = view.theme;
  byId("theme").ariaPressed = isDark();
  byId("lookup").hidden = !isLookup();
  for (const id of ["summary", "fleet", "chosen", "show", "sku", "kind"]) byId(id).hidden = isLookup();
  drawChosen();
  (isLookup() ? drawLookup : drawFleet)();
  if (focus) document.querySelector(`[data-focus="${focus}"]`)?.focus();
}

/** Scrolls to a section, and takes the keyboard there. */
function moveTo(section) {
  if (section.id === "lookup") scrollTo(0, 0);
  else section.scrollIntoView();
  fill(section, { tabindex: -1 }, []).focus({ preventScroll: true });
}

function follow(event) {
  const anchor = event.target.closest("a");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const address = anchor.getAttribute("href");
  if (anchor.closest("nav")) {
    if (isLookup()) change(NO_LOOKUP);
    return moveTo(byId(address.slice(1)));
  }
  remember({ followed: { address, section: anchor.closest("[id]").id } });
  const asked = Object.fromEntries(new URLSearchParams(address.slice(1)));
  if (asked.gpu || asked.node) change({ ...NO_LOOKUP, ...asked });
  else go({ theme: view.theme, ...asked });
  moveTo(byId(isLookup() ? "lookup" : view.verdict && !view.show ? "nodes" : "act"));
}

/** The browser itself scrolls back. The keyboard returns to the link that was followed. */
function comeBack() {
  draw();
  const { address, section } = history.state?.followed ?? {};
  const anchors = [...(byId(section)?.querySelectorAll("a") ?? [])];
  anchors.find((anchor) => anchor.getAttribute("href") === address)?.focus({ preventScroll: true });
}

/** Enter opens the one device that was found, or the one node. */
function openFound(event) {
  event.preventDefault();
  const found = matchingDevices();
  const hosts = new Set(found.map((device) => device.node));
  if (found.length === 1) change({ ...NO_LOOKUP, gpu: found[0].id });
  else if (hosts.size === 1 && found[0].node != null) change({ ...NO_LOOKUP, node: found[0].node });
  moveTo(byId(isLookup() ? "lookup" : "act"));
}

function offer(choice, values) {
  const names = [...new Set(values)].filter(Boolean).sort(collator.compare);
  choice.append(...names.map((name) => html("option", { value: name }, name)));
}

for (const [key, id] of Object.entries(CONTROLS)) {
  const how = () => (key === "q" && view.q && !isLookup() ? "replaceState" : "pushState");
  byId(id).addEventListener("input", () => {
    change({ [key]: byId(id).value, ...NO_LOOKUP }, how());
    // The controls stay in sight far beneath the list, and only the SKU changes what is there.
    if (key !== "sku" && byId("act").getBoundingClientRect().top < 0) byId("act").scrollIntoView();
  });
}
byId("theme").addEventListener("click", () => change({ theme: isDark() ? "light" : "dark" }, "replaceState"));
byId("filters").addEventListener("submit", openFound);
document.addEventListener("click", follow);
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").select();
  }
});
addEventListener("popstate", comeBack);
for (const name of ["beforeprint", "afterprint"]) {
  addEventListener(name, () => {
    [isPrinting, drawnSku] = [name === "beforeprint", undefined];
    draw();
  });
}

byId("show").append(...[...LISTS].map(([name, [title]]) => html("option", { value: name }, title)));
offer(byId("sku"), data.devices.map((device) => device.sku));
offer(byId("kind"), data.faults.flatMap((fault) => fault.kinds));
drawSummary();
drawMap();
noteLeftOut();
byId("skus").hidden = !SKU_FAMILIES.length;
draw();
for (const anchor of document.querySelectorAll("nav a")) anchor.hidden = byId(anchor.hash.slice(1)).hidden;
if (isLookup()) moveTo(byId("lookup"));
