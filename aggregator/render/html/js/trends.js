// The last weeks of each SKU: coverage, incidents, repairs and its rate.

function coverageMeter({ verified, devices }) {
  if (!devices) return null;
  if (verified == null) return html("small", {}, "pruned");
  const title = `${count(verified)} of ${plural(devices, NOUN)}`;
  return html("span", { title }, html("meter", { max: devices, value: verified, "aria-label": title }), shareOf(verified, devices));
}

function weekTable(rows) {
  const repairs = (row) => (packed.is_today ? [count(row.opened), count(row.closed), row.repair ?? "–"] : []);
  const weeks = rows.filter((row) => row.end_minute != null);
  const cells = weeks.map((row) => [day(row.end_minute), coverageMeter(row), ...repairs(row)]);
  const sum = rows.find((row) => row.end_minute == null);
  if (packed.is_today && weeks.length > 1) cells.push([`All ${weeks.length} weeks`, null, ...repairs(sum)]);
  return plainTable(["7 days to", "Verified", ...(packed.is_today ? ["Opened", "Closed", "Median repair"] : [])], cells, "numbers weeks");
}

function skuTrend({ case: name, unit, minutes, rates, change_pct }) {
  const chart = historyChart("Median rate", unit, rates, { minutes, span: (top) => top / 25, format: figure, when: day });
  const change = minutes.length > 1 && `${signed(change_pct)} since ${day(minutes[0])}`;
  return [chart, html("small", { class: "change" }, joined([change, cubed(name)]))];
}

function drawTrends() {
  const groups = [...Map.groupBy(data.weeks, (row) => row.sku)];
  const wanted = groups.filter(([sku]) => (sku == null ? groups.length !== 2 && !view.sku : allows("sku", sku)));
  const card = ([sku, rows]) => {
    const days = sku != null && data.days.find((each) => each.sku === sku);
    return block(sku == null ? "all-skus" : "", sku ?? "All SKUs", weekTable(rows), days && skuTrend(days));
  };
  const cards = html("div", { class: "trends" });
  part("trends", "lead").textContent = packed.is_today
    ? `Week by week: the share of ${NOUN}s with a verified result, the incidents, and how long their repair took.`
    : `Week by week up to this run: the share of ${NOUN}s with a verified result. A page of chosen runs has no incidents.`;
  show("trends", wanted.length ? [cards, paged("trends", cards, wanted, card, 7)] : nothing("Nothing has been measured."));
}
