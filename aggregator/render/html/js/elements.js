// Building blocks. Stored text enters the page only as text nodes and attribute values.

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null) element.setAttribute(name, value);
  }
  for (const child of present(children)) element.append(child);
  return element;
}

const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const byId = (id) => document.getElementById(id);
const part = (section, name) => document.querySelector(`#${section} .${name}`);
const put = (element, ...content) => element.replaceChildren(...present(content));
const show = (section, ...content) => put(part(section, "body"), content);

const WHOLE = new Intl.NumberFormat("en");
const [THREE_DIGITS, FOUR_DIGITS] = [3, 4].map(
  (digits) => new Intl.NumberFormat("en", { minimumSignificantDigits: digits, maximumSignificantDigits: digits }),
);
const count = (number) => WHOLE.format(number);
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
/** A rate that SQL's `as_printed` has rounded, with the zeros that the terminal prints. */
const figure = (rate) => (rate >= 1000 ? WHOLE : rate >= 1 ? FOUR_DIGITS : THREE_DIGITS).format(rate);

function signed(pct, digits = 1) {
  const size = Math.abs(pct).toFixed(digits);
  return `${Number(size) === 0 ? "" : pct < 0 ? "−" : "+"}${size}%`;
}

/** Rounded down, so that 100% means all. */
const shareOf = (some, all) => (some === all ? "100%" : `${(Math.floor((1000 * some) / all) / 10).toFixed(1)}%`);

// A time is a count of minutes since 1970.
const timeOf = (minute) => new Date(minute * 60000).toISOString().slice(0, 16).replace("T", " ");
const day = (minute) => timeOf(minute).slice(0, 10);
const minutesSince = (minute) => Date.now() / 60000 - minute;

function ago(minute) {
  const hours = Math.floor(minutesSince(minute) / 60);
  if (hours < 1) return "within the hour";
  return `${hours < 48 ? plural(hours, "hour") : plural(Math.floor(hours / 24), "day")} ago`;
}

const chip = (text, level, title) => html("span", { class: `chip ${level}`, title }, text);
const addressOf = (view) => `#${new URLSearchParams(view)}`;
const link = (view, ...children) => html("a", { href: addressOf(view) }, ...children);
const nothing = (text) => html("p", { class: "card empty" }, text);
const joined = (items, separator = " · ") => present(items).flatMap((item, i) => (i ? [separator, item] : [item]));

/** Small print, which breaks between its parts and not within a date. */
const notes = (...items) => html("small", { class: "notes" }, joined(present(items).map((item) => html("span", {}, item))));

/** The first cell of each row names it. */
function plainTable(headings, rows, style = "") {
  const head = html("tr", {}, headings.map((heading) => html("th", { scope: "col" }, heading)));
  const titleOf = (i) => (typeof headings[i] === "string" ? headings[i] : null);
  const cell = (content, i) => (i ? html("td", { "data-title": titleOf(i) }, content) : html("th", { scope: "row" }, content));
  const body = rows.map((cells) => html("tr", {}, cells.map(cell)));
  const table = html("table", { class: `plain ${style}` }, html("thead", {}, head), html("tbody", {}, body));
  return html("div", { class: "scroll" }, table);
}

/** How many items of each list are shown. The browser's history keeps it, for Back and reload. */
const lengths = () => history.state?.lengths ?? {};
const remember = (facts) => history.replaceState({ ...history.state, ...facts }, "");
let isPrinting = false;

/** Puts `first` items into `parent`, and returns a button that adds more while any are left. */
function paged(name, parent, items, draw, first, printed = items.length) {
  const button = html("button", { type: "button", class: "more" });
  const extend = (length) => {
    fill(parent, {}, items.slice(parent.children.length, length).map(draw));
    const left = items.length - parent.children.length;
    button.textContent = `Show more (${count(left)} left)`;
    if (!left) button.remove();
  };
  button.addEventListener("click", () => {
    const start = parent.children.length;
    extend(start + Math.max(first * 4, start));
    remember({ lengths: { ...lengths(), [name]: parent.children.length } });
    fill(parent.children[start], { tabindex: -1 }, []).focus({ preventScroll: true });
  });
  extend(Math.max(lengths()[name] ?? first, isPrinting ? printed : 0));
  return items.length > parent.children.length ? button : null;
}

const collator = new Intl.Collator("en", { numeric: true });

/** Sorts by `key`, with blanks last whichever way it goes. */
function sorted(items, key, direction = 1) {
  return items.toSorted((first, second) => {
    const [a, b] = [key(first), key(second)];
    if (a == null || b == null) return (a == null) - (b == null);
    return direction * (typeof a === "number" ? a - b : collator.compare(a, b));
  });
}

/** `order` is a column's title, with a minus for descending. A heading asks `reorder` for another. */
function sortableTable(name, columns, items, order, reorder, printed) {
  const direction = order.startsWith("-") ? -1 : 1;
  const chosen = columns.find((column) => column.title === order.replace(/^-/, ""));
  const heading = (column) => {
    const click = () => reorder(order === column.title ? `-${order}` : column.title);
    const way = column === chosen ? (direction > 0 ? "ascending" : "descending") : null;
    const button = html("button", { type: "button", click, "data-focus": `${name} ${column.title}` }, column.title);
    return html("th", { scope: "col", class: column.style, "aria-sort": way }, button);
  };
  const cell = (column, item) =>
    html("td", { class: column.style, "data-title": column.title }, (column.cell ?? column.key)(item));
  const row = (item) => html("tr", {}, columns.map((column) => cell(column, item)));
  const body = html("tbody", {});
  const more = paged(name, body, chosen ? sorted(items, chosen.key, direction) : items, row, 10, printed);
  const table = html("table", { class: "list" }, html("thead", {}, html("tr", {}, columns.map(heading))), body);
  return [html("div", { class: "card scroll" }, table), more];
}

/** Buttons that copy lists, with commas, as --node, --gpu and scontrol take them. */
function copiers(lists) {
  const field = html("input", { readonly: "", hidden: "", tabindex: -1, "aria-label": "What was copied" });
  const said = html("span", { role: "status" });
  const button = ([noun, names]) => {
    const unique = [...new Set(names)].filter(Boolean);
    const click = (event) => {
      Object.assign(field, { hidden: false, value: unique.join(",") }).select();
      // navigator.clipboard is not there for a page that is served over plain HTTP.
      document.execCommand("copy");
      event.target.focus();
      said.textContent = `Copied ${plural(unique.length, noun)}.`;
    };
    return unique.length > 0 && html("button", { type: "button", click }, `Copy ${plural(unique.length, noun)}`);
  };
  return html("div", { class: "copiers" }, Object.entries(lists).map(button), said, field);
}
