// Building blocks. Stored text enters the page only as text nodes and attribute values.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(2).filter((child) => child != null && child !== false));
  return element;
}

const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const count = (number) => number.toLocaleString("en");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const figure = (number) => number.toLocaleString("en", { maximumSignificantDigits: 4 });
const signed = (pct, digits = 1) =>
  `${pct < 0 ? "−" : pct > 0 ? "+" : ""}${Math.abs(pct).toFixed(digits)}%`;
const minute = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 16).replace("T", " ");
const day = (seconds) => minute(seconds).slice(0, 10);
const chip = (text, level, title) => html("span", { class: `chip ${level}`, title }, text);
const nothing = (text) => html("p", { class: "card empty" }, text);

/** Puts `first` items into `parent`, and returns a button that adds more while any are left. */
function paged(parent, items, draw, first) {
  const button = html("button", { type: "button", class: "more" });
  const extend = (size) => {
    const start = parent.children.length;
    parent.append(...items.slice(start, start + size).map(draw));
    const left = items.length - parent.children.length;
    button.textContent = `Show more (${count(left)} left)`;
    if (!left) button.remove();
    return parent.children[start];
  };
  button.addEventListener("click", () => {
    const next = extend(Math.max(first * 4, parent.children.length));
    next.tabIndex = -1;
    next.focus({ preventScroll: true });
  });
  extend(first);
  return items.length > first ? button : null;
}

const collator = new Intl.Collator("en", { numeric: true });

/** Sorts by `key`, with blanks last whichever way it goes. */
function sorted(items, key, direction) {
  return items.toSorted((first, second) => {
    const [a, b] = [key(first), key(second)];
    if (a == null || b == null) return (a == null) - (b == null);
    return direction * (typeof a === "number" ? a - b : collator.compare(a, b));
  });
}

/** A table whose headings sort it. `order` outlives it, so that filtering keeps the order. */
function sortableTable(columns, items, order, first) {
  const body = html("tbody", {});
  const footer = html("div", {});
  const row = (item) =>
    html("tr", {}, columns.map((column) => html("td", { class: column.style }, column.cell(item))));
  const headings = columns.map((column) => {
    const click = () => {
      order.direction = order.column === column ? -order.direction : 1;
      order.column = column;
      draw();
    };
    const button = html("button", { type: "button", click }, column.title);
    return html("th", { scope: "col", class: column.style }, button);
  });
  function draw() {
    const way = order.direction > 0 ? "ascending" : "descending";
    headings.forEach((heading, i) => (heading.ariaSort = columns[i] === order.column ? way : null));
    const shown = order.column ? sorted(items, order.column.key, order.direction) : items;
    body.replaceChildren();
    footer.replaceChildren(paged(body, shown, row, first) ?? "");
  }
  draw();
  const table = html("table", { class: "list" }, html("thead", {}, html("tr", {}, headings)), body);
  return [html("div", { class: "card" }, table), footer];
}
