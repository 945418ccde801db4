// The top of the page: the evidence behind the headline, what to do, and what limits its truth.

const VERDICTS = ["fail", "incomplete", "pass"];
const ADVICE = {
  replace: "Take the card out, and return it",
  reset: "Reset the GPU, or reboot its node",
  inspect: "Check cooling, power and seating",
  configure: "Check the driver or setting named",
  retest: "Run it again",
};
const FIRST_CAUSES = 4;

const total = (id, level, value, title, ...details) =>
  html("div", { id, class: level }, html("p", {}, html("b", {}, value), " ", title), notes(details));

function verifiedTotal({ devices, verified, max_age }) {
  const overdue = devices - verified;
  const rest = overdue > 0 && link({ show: "overdue" }, `${count(overdue)} overdue`);
  const words = [`${count(verified)} of ${plural(devices, NOUN)}`, rest];
  return total("verified", overdue ? "incomplete" : null, shareOf(verified, devices), `verified within ${max_age}`, words);
}

function lastRunTotal({ devices, untested, runs, began_minute, ended_minute }) {
  const isLate = packed.is_today && minutesSince(ended_minute) > packed.silence_minutes;
  const tested = `${runs > 1 ? "Runs since" : "On"} ${timeOf(began_minute)}: ${count(devices - untested)} tested`;
  const rest = untested > 0 && link({ show: "untested" }, `${count(untested)} untested`);
  const words = html("p", {}, "Last run ", html("b", {}, ago(ended_minute)));
  return html("div", { id: "last-run", class: isLate ? "incomplete" : null }, words, notes(tested, rest));
}

/** How many of the devices or nodes have each verdict. `key` is the filter that lists them. */
function verdictTotal(id, noun, items, key) {
  const groups = Map.groupBy(items, (item) => item.verdict);
  const tally = (verdict) =>
    groups.has(verdict) && fill(link({ [key]: verdict }, `${count(groups.get(verdict).length)} ${verdict}`), { class: verdict }, []);
  return total(id, null, count(items.length), items.length === 1 ? noun : `${noun}s`, VERDICTS.map(tally));
}

function causeLine(cause) {
  const device = data.devices[cause.number];
  const who = cause.devices > 1 ? link({ group: cause.group }, plural(cause.devices, NOUN)) : deviceLink(device);
  const [first, last] = [cause.first_minute, cause.last_minute].map(day);
  const where = notes(
    cause.devices > 1 && cause.nodes !== "" && cause.nodes,
    cause.racks.length > 0 && `rack ${cause.racks.join(", ")}`,
    cause.skus.length > 0 && cause.skus.join(", "),
    `${first === last ? "since" : "the first since"} ${first}`,
  );
  return html("li", {}, who, html("span", {}, joined([cause.words, cause.loss], "; "), where));
}

function causeRow(name, level, title, advice, causes) {
  const lines = html("ul", {});
  const more = paged(`causes ${name}`, lines, causes, causeLine, FIRST_CAUSES);
  return html("div", { class: `action ${level}` }, html("p", {}, title, html("small", {}, advice)), html("div", {}, lines, more));
}

function drawCauses() {
  const causes = Map.groupBy(sorted(data.causes, (cause) => cause.devices, -1), (cause) => cause.action);
  const actions = new Set([...Object.keys(ADVICE), ...causes.keys()]);
  const rows = [...actions].filter((action) => action && causes.has(action)).map((action) => {
    const devices = causes.get(action).reduce((sum, cause) => sum + cause.devices, 0);
    const title = link({ show: "fail", action }, `${action} ${count(devices)}`);
    return causeRow(action, "fail", title, ADVICE[action], causes.get(action));
  });
  if (causes.has(null)) {
    const title = link({ show: "warned" }, `warnings ${count(data.devices.filter(LISTS.get("warned")[1]).length)}`);
    rows.push(causeRow("warnings", "incomplete", title, "These change no verdict", causes.get(null)));
  }
  put(byId("todo"), rows.length > 0 && html("div", { class: "card", role: "group", "aria-label": "What to do" }, rows));
}

function damageNotice(files) {
  const lines = html("ul", {});
  const more = paged("damage", lines, files, (file) => html("li", {}, file), FIRST_CAUSES);
  const title = html("p", { class: "toned" }, `${plural(files.length, "damaged file")} left out of this report`);
  return html("div", { class: "card notice fail" }, title, lines, more);
}

/** A page that is served goes on saying the same after the runs that refresh it have stopped. */
function drawAge() {
  if (minutesSince(packed.made_minute) <= packed.silence_minutes) return;
  byId("age").textContent = `This page was made ${ago(packed.made_minute)}, and knows of nothing since.`;
  document.querySelector("h1").prepend(`On ${day(packed.made_minute)}: `);
  byId("verdict").classList.replace("pass", "partial");
}

function drawSummary() {
  const { evidence, damaged } = packed;
  drawAge();
  put(
    byId("totals"),
    evidence.devices > 0 && verifiedTotal(evidence),
    evidence.runs > 0 && lastRunTotal(evidence),
    evidence.devices > 0 && verdictTotal("device-verdicts", NOUN, data.devices, "show"),
    data.nodes.length > 0 && verdictTotal("node-verdicts", "node", data.nodes, "verdict"),
  );
  put(byId("notices"), damaged.length > 0 && damageNotice(damaged), packed.notes.map((note) => html("p", { class: "card notice" }, note)));
}
