"""An operator's jobs on the page and the sheet, in a real browser, held against the commands.

The tests share one browser and two stores, so they stand in one file.
"""

import itertools
import re
import subprocess
from collections import Counter
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

import fleetbench
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.render import acceptance, coverage, findings
from fleetbench.aggregator.render.coverage import format_rate
from fleetbench.aggregator.render.html import details
from fleetbench.aggregator.render.html.page import page as page_of
from fleetbench.aggregator.render.incidents import format_span
from fleetbench.aggregator.reports.coverage import coverage_report
from fleetbench.aggregator.reports.findings import node_report
from fleetbench.aggregator.reports.incidents import incident_report
from fleetbench.aggregator.reports.skus import medians
from fleetbench.aggregator.scope import Scope, narrow, show_all
from fleetbench.aggregator.store.files import Store
from fleetbench.schemas.choices import Choices
from tests.aggregator.history import day, run_id
from tests.aggregator.render import seeded_fleet as made
from tests.aggregator.render import small_fleet
from tests.aggregator.render.seeded_fleet import id_of, name_of
from tests.aggregator.render.small_fleet import HOSTILE
from tests.tools import need

pytestmark = pytest.mark.slow
MINUS = "\u2212"


@pytest.fixture(scope="module")
def big(tmp_path_factory):
    """The page, and what the commands say of the same store, which is judged once for all."""
    folder = made.write_fleet(tmp_path_factory.mktemp("big"))
    (folder / "results/torn.parquet").write_bytes(b"PAR1")
    with Database(Store(folder)) as database, pytest.MonkeyPatch.context() as patch:
        patch.setattr(details, "_BATCH_DEVICES", 3 * details.BLOCK_DEVICES)
        shown = show_all(database)
        return SimpleNamespace(
            folder=folder,
            text=page_of(shown).text,
            devices=database.fetch("FROM devices"),
            nodes=node_report(shown),
            standings=database.fetch("FROM standings"),
            incidents=incident_report(database, Choices(), None),
            skus={(row["sku"], row["case_id"]): row["rate"] for row in medians(shown)},
        )


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = small_fleet.add_links(small_fleet.write_fleet(tmp_path_factory.mktemp("small")))
    with Database(Store(folder)) as database:
        return SimpleNamespace(
            text=page_of(show_all(database)).text,
            coverage="\n".join(
                line.text for line in coverage.table(coverage_report(show_all(database)))
            ),
            paths=database.fetch("FROM link_cells WHERE node = 'linked-1' AND scope = 'path'"),
            sound=page_of(narrow(database, Scope(Choices(["sound"])))).text,
            old=page_of(narrow(database, Scope(Choices(skus=["H100*"]), run_id(76)))).text,
        )


@pytest.fixture
def page(visit, big):
    return visit(big.text)


def date(night):
    return f"{day(night):%Y-%m-%d}"


def ids(*gpus):
    return sorted(map(id_of, itertools.chain(*gpus)))


def copy(page, what="id", section="act"):
    """By keyboard, and read back by pasting."""
    page.locator(f"#{section} .copiers button", has_text=what).press("Enter")
    page.evaluate("document.body.append(document.createElement('textarea'))")
    pasted = page.locator("textarea").last
    pasted.press("Control+V")
    return sorted(pasted.input_value().split(","))


def rows(page, selector):
    """The text of each cell, row by row."""
    texts = "rows => rows.map(row => [...row.cells].map(cell => cell.innerText))"
    found = page.locator(f"{selector} tbody tr").evaluate_all(texts)
    return [[" ".join(cell.split()) for cell in row] for row in found]


def look_up(page, name):
    page.fill("#search", name)
    page.press("#search", "Enter")
    page.wait_for_selector("#lookup h2")


def printed(page, folder):
    """The text of each sheet of paper."""
    page.pdf(path=folder / "page.pdf", format="A4")
    command = [need("pdftotext"), "-layout", folder / "page.pdf", "-"]
    return subprocess.check_output(command, text=True).split("\f")[:-1]


def test_every_count_is_that_of_the_commands_and_leads_to_their_names(page, big):
    def follow(selector, text):
        page.locator(selector).get_by_role("link", name=text, exact=True).click()

    def devices(**wanted):
        return sorted(row["device_id"] for row in big.devices if wanted.items() <= row.items())

    assert page.inner_text("h1") == f"{big.nodes.counts.failing} GPUs need attention"
    assert "torn.parquet" in page.inner_text("#notices")
    for verdict in ("fail", "incomplete", "pass"):
        follow("#device-verdicts", f"{len(devices(verdict=verdict)):,} {verdict}")
        assert copy(page) == devices(verdict=verdict)
        nodes = sorted(row["node"] for row in big.nodes.rows if row["verdict"] == verdict)
        follow("#node-verdicts", f"{len(nodes)} {verdict}")
        assert copy(page, "node", "nodes") == nodes
    for action in ("replace", "reset", "inspect", "configure"):
        follow("#todo", f"{action} {len(devices(verdict='fail', action=action))}")
        assert copy(page) == devices(verdict="fail", action=action)
    assert page.inner_text("#verified p") == "99.0% verified within 7 days"
    follow("#verified", "16 overdue")
    assert copy(page) == devices(stale=True) == ids(made.OVERDUE)
    follow("#last-run", "49 untested")
    assert copy(page) == ids(made.BUSY, made.LOST, made.SKIPPED, made.OVERDUE, [made.PARTLY_BUSY])
    follow("#coverage", "1 failed")
    assert copy(page) == [id_of(made.HUNG)]


def test_each_untested_gpu_has_its_reason_and_its_last_pass(visit, small):
    page = visit(small.text)
    page.click("#last-run a")
    found = {row[0].split()[0]: (row[-2][:10], row[-1]) for row in rows(page, "#act")}
    assert [found[f"{node}/0"] for node in ("busy", "left-out", "lost", "overdue")] == [
        (date(80), f"busy in 3 of its 4 cases, last passed on {date(79)}: a job began"),
        (date(76), "not in the last run"),
        (date(79), "lost: the node has left"),
        (date(62), f"not in the last run; last verified on {date(62)}"),
    ]
    assert "busy/1" not in found


def test_a_page_says_that_it_is_narrowed_or_has_grown_old(visit, small):
    page = visit(small.old)
    assert page.inner_text("#scope").startswith(
        f"Narrowed by --sku H100* --run {run_id(76)}: 12 of"
    )
    assert "Last run 4 days ago" in page.inner_text("#last-run")
    page = visit(small.sound)
    assert page.inner_text("#scope") == "Narrowed by --node sound: 2 of 32 GPUs."
    assert page.inner_text("h1") == "Every GPU on this page passes"
    assert (page.get_attribute("#verdict", "class"), page.is_visible("#age")) == ("pass", False)
    page.clock.set_fixed_time(datetime.now(UTC) + timedelta(days=4, hours=1))
    page.reload()
    assert page.inner_text("#age").startswith("This page was made 4 days ago")
    assert page.inner_text("h1").startswith("On 20")
    assert page.get_attribute("#verdict", "class") == "partial"


def test_a_healthy_gpu_has_its_rates_history_and_incidents_at_an_address_of_its_own(page, big):
    look_up(page, made.serial_of(900))
    address = page.url.partition("#")[0] + page.get_attribute("#lookup h2 a", "href")
    page.goto("about:blank")
    page.goto(address)
    assert page.inner_text("#lookup h2").split() == ["gpu112/4", "pass", id_of(900)]
    (row,) = (row for row in big.standings if row["device_id"] == id_of(900))
    rate, peers = format_rate(row["rate"]), format_rate(row["peer_rate"])
    assert rows(page, "#lookup .rates")[0][1:3] == [f"{rate} TFLOP/s", peers]
    figures = page.locator("#lookup .history figure").all()
    assert [each.locator("circle").count() for each in figures] == [18, 20, 20]
    assert figures[2].locator("figcaption").inner_text() == "Clock 1,400 MHz"
    assert f"{date(75)} timeout, {date(76)} timeout" in page.inner_text("#lookup .history")
    assert f"opened {date(75)} · passed after 2.0 d" in page.inner_text("#lookup .incident")


def test_a_slow_gpu_with_a_fault_of_health_keeps_its_chart_and_each_date(page):
    name = name_of(made.SLOW_AND_SICK)
    assert [row[6] for row in rows(page, "#act") if row[0].startswith(f"{name} ")] == [date(75)]
    look_up(page, name)
    health, speed = page.locator("#lookup .fault").all_inner_texts()
    assert (health[-10:], speed[-10:]) == (date(80), date(75))
    assert page.text_content("#lookup .since") == f"since {date(75)}"


def test_a_node_has_the_rates_of_its_gpus_and_a_gpu_a_chart_for_each_case(page, big):
    look_up(page, "gpu33")
    own = [row for row in big.standings if row["node"] == "gpu33" and row["case_id"] == made.CASE]
    own.sort(key=lambda row: row["pci_bus_id"])
    first, second = rows(page, "#lookup .rates")
    assert [cell.split()[0] for cell in first[1:]] == [format_rate(row["rate"]) for row in own]
    assert second[3] == "busy"
    page.get_by_role("link", name="GPU 3").first.click()
    page.locator("#lookup .rates button", has_text="fp16").click()
    assert page.inner_text("#lookup .history h3") == "History of gemm-fp16-8192³-tn"
    assert page.locator("#lookup .history figure").first.locator("circle").count() == 3


def test_a_node_has_its_links_as_heat_maps_with_the_bad_cells_marked(visit, small):
    page = visit(small.text)
    look_up(page, "linked-1")
    paths = rows(page, "#lookup .links figure:first-child")
    assert len(small.paths) == 12
    for cell in small.paths:
        words = f"{format_rate(cell['rate'])} {cell['fault'] or ''}".strip()
        assert paths[cell["gpu"]][1 + cell["partner_gpu"]] == words
    assert page.locator("#lookup .links .bad").count() == 6
    assert page.locator("#lookup .links a").all_inner_texts() == ["linked-0", "linked-2"]
    look_up(page, "linked-1/2")
    assert "links to 3 others" in page.inner_text("#lookup .fault")
    assert page.locator("#lookup .links .bad").count() == 6


def test_a_long_history_is_thinned_and_keeps_its_onset_and_failures(visit, small):
    page = visit(small.text)
    look_up(page, "long/0")
    assert re.match(r"3\d of 100 results", page.inner_text("#lookup .history small"))
    assert page.text_content("#lookup .since") == f"since {date(79)}"
    assert f"{date(1)} timeout" in page.inner_text("#lookup .history")


def test_the_weeks_add_up_to_the_report_of_incidents(page, big):
    def weeks(sku):
        return rows(page, f"#trends .block:has(h3:text-is('{sku}'))")

    for row in big.incidents.by_sku:
        repair = format_span(row["median_repair_s"]) if row["median_repair_s"] else "\u2013"
        closed = row["incidents"] - row["open"]
        assert weeks(row["sku"])[-1][2:] == [str(row["incidents"]), str(closed), repair]
    assert [week[1] for week in weeks("L40S")[:2]] == ["93.7%", "100%"]  # 240 of 256
    assert [week[2:4] for week in weeks("All SKUs")[1:3]] == [["2", "2"], ["1", "1"]]


def test_each_chart_of_rates_shows_three_percent(page, big):
    trend = page.locator("#trends .block", has=page.get_by_text("L4", exact=True))
    first, *_, last = (dot.bounding_box()["y"] for dot in trend.locator("circle").all())
    assert last - first > 30
    assert trend.locator(".change").inner_text().startswith(f"{MINUS}3.0% since {date(61)}")
    bars = page.locator("#skus .bars")
    assert bars.locator("b").all_inner_texts() == [
        format_rate(big.skus[sku, made.CASE]) for sku in sorted(made.RATES)
    ]
    assert bars.locator("small").all_inner_texts()[:2] == ["", f"{MINUS}3.0%"]
    h100, h200 = (big.skus[sku, "gemm-bf16-6144x16x4096-tn"] for sku in ("H100-SXM", "H200-SXM"))
    assert rows(page, "#skus")[1][1] == f"{format_rate(h200)} {MINUS}{1 - h200 / h100:.1%}"
    # One card that is 20% slow does not squeeze the rest.
    assert page.locator("#spread text").first.text_content() == f"≤{MINUS}15%"


def test_one_cause_has_one_line_whose_figures_are_named(page, big):
    def line(words):
        (found,) = page.locator("#todo li", has_text=words).all()
        return found

    slowed = sorted(-row["change_pct"] for row in big.nodes.findings if row["kind"] == "fleet")
    losses = f"{slowed[0]:.1f} to {slowed[-1]:.1f}% slow together, median {slowed[96]:.1f}%"
    assert f"driver: 580, was 570; {losses}" in line("driver: 580").inner_text()
    assert re.search(r"85 to 89 °C.*gpu\[17-20\] · rack r3", line("hot").inner_text(), re.DOTALL)
    line("hot").get_by_role("link", name="16 GPUs").click()
    assert copy(page) == ids(made.HOT)
    assert sum("running hot" in each.text for each in findings.table(big.nodes.findings)) == 1


def test_figures_are_those_of_the_terminal(visit, small):
    page = visit(small.text)
    (of_memory,) = re.findall(r"(\d+%) mem", small.coverage)
    assert f"{of_memory} of memory's limit" in page.inner_text("#coverage")
    look_up(page, "sound/1")
    rates = Counter(row[1] for row in rows(page, "#lookup .rates"))
    assert rates == {"100.1 TFLOP/s": 4, "46.50 TFLOP/s": 1}
    assert page.inner_text("#lookup figcaption") == "Rate 100.1 TFLOP/s"


def test_search_takes_what_the_commands_take(page):
    def node(*numbers):
        return [8 * number + gpu for number in numbers for gpu in range(8)]

    for words, gpus in {
        "gpu[9-11,150]": node(9, 10, 11, 150),
        "gpu1": node(1),
        "GPU1, gpu2 gpu3": node(1, 2, 3),
        "gpu17/2": [138],
        "gpu[1,11]/28:00.0": [9, 89],
        id_of(77)[:12]: [77],
        id_of(78)[4:12]: [78],
        "reset": [made.HUNG, made.SLOW_AND_SICK],
        "inspect r3": made.HOT,
        "l4": made.NEW_DRIVER,
    }.items():
        page.fill("#search", words)
        assert copy(page) == ids(gpus), words
    page.fill("#search", "gpu[1-999999999]x[")
    assert page.inner_text("#act .lead").startswith("0 of 1,600 GPUs")


def test_the_list_to_pull_says_where_each_card_is(page):
    assert rows(page, "#act")[0][:6] == [
        f"gpu70/5 {id_of(made.WRONG)[:12]}",
        *("r9", "0000:68:00.0", made.serial_of(made.WRONG), "H100-SXM", "replace"),
    ]
    page.get_by_role("button", name="Serial", exact=True).press("Enter")
    page.keyboard.press("Enter")
    assert rows(page, "#act")[0][3] == made.serial_of(1599)
    assert page.locator("#map .rack h3 > a").all_inner_texts() == [f"r{n}" for n in range(1, 26)]
    page.locator("#map").get_by_role("link", name="4 of 8 fail").click()
    assert copy(page, "node", "nodes") == [f"gpu{number}" for number in range(17, 21)]


def test_a_filter_shows_that_it_is_on_outlasts_a_reload_and_is_cleared(page):
    def filters():
        return page.locator("#chosen .filter").all_inner_texts()

    page.click("#theme")
    page.select_option("#sku", "H100-SXM")
    page.keyboard.type("/hot")
    page.reload()
    assert filters() == ["Search: hot", "SKU: H100-SXM"]
    assert page.locator("#spread h3").all_inner_texts() == ["H100-SXM"]
    page.locator("#nodes").scroll_into_view_if_needed()
    assert 0 <= page.locator("#chosen").bounding_box()["y"] < 200
    page.get_by_role("button", name="Search: hot").click()
    assert (filters(), page.input_value("#search")) == (["SKU: H100-SXM"], "")
    page.get_by_role("button", name="Clear all").click()
    assert (filters(), page.inner_text("#act .lead")) == ([], "213 GPUs, worst first.")
    assert page.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]") < 50


def test_going_back_keeps_the_place_in_a_list(page):
    page.click("#act .more")
    link = page.locator("#act tbody a").nth(40)
    link.scroll_into_view_if_needed()
    name, top = link.inner_text(), page.evaluate("scrollY")
    for go_back in (page.go_back, page.get_by_role("button", name="Back").click):
        link.click()
        assert page.inner_text("#lookup h2 a") == name
        go_back()
        page.wait_for_function(f"() => scrollY === {top}", timeout=20_000)
        assert (len(rows(page, "#act")), page.inner_text("a:focus")) == (50, name)


def test_stored_text_stays_text_and_no_rack_is_made_up(visit, small):
    page = visit(small.text)
    assert "rack" not in page.inner_text("#map .body").lower() + page.inner_text("#act").lower()
    page.locator("#todo").get_by_role("link", name=f"{HOSTILE}/0").click()
    assert page.inner_text("#lookup .fault").count(HOSTILE) == 1
    page.locator("#lookup .facts a").click()
    assert rows(page, "#lookup .devices")[0][3] == HOSTILE
    assert page.locator("img").count() == 0


def test_a_device_with_no_node_has_a_view_and_makes_no_node(visit, small):
    page = visit(small.text)
    assert page.inner_text("#node-verdicts p") == f"{len(small_fleet.NODES) + 4} nodes"
    look_up(page, "GPU-99x")
    assert page.inner_text("#lookup h2").split() == ["GPU-99x", "fail", "GPU-99x"]


@pytest.mark.parametrize("width", [390, 768])
def test_every_view_fits_a_narrow_screen(visit, big, width):
    def assert_it_fits():
        assert page.evaluate("document.documentElement.scrollWidth") == width
        cut = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth).length"
        assert page.locator(".scroll:not(:has(.grid, .matrix))").evaluate_all(cut) == 0

    page = visit(big.text, viewport={"width": width, "height": 700})
    assert_it_fits()
    for link in ("#last-run a", "#act tbody a", "#lookup .facts a"):
        page.locator(link).first.click()
        page.wait_for_selector("[aria-busy=true]", state="detached")
        assert_it_fits()


def test_the_printed_page_has_every_row_and_column_and_states_its_filter(page, tmp_path):
    page.click("#theme")
    page.select_option("#kind", "history")
    text = "".join(printed(page, tmp_path))
    assert re.search(r"Filtered by\s+Finding: history", text)
    assert [gpu for gpu in made.HOT if made.serial_of(gpu) not in text] == []
    assert "256/256" in text  # in the last column of coverage
    assert len(rows(page, "#act")) == 10
    page.emulate_media(media="print")
    assert page.evaluate("+getComputedStyle(document.body).color.match(/\\d+/)[0]") < 50


def test_the_printed_sheet_has_every_failure_on_its_first_page(visit, big, tmp_path):
    lines = (f"gpu{node},{'H200' if node == 7 else made.sku_of(8 * node)},8" for node in range(200))
    (order := tmp_path / "<i>order.csv").write_text("\n".join(["node,sku,gpus", *lines]))
    with pytest.warns(fleetbench.DamageWarning):
        sheet = fleetbench.acceptance("latest", big.folder, expect=order)
    page = visit(acceptance.page(sheet), viewport={"width": 390, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    pages = printed(page, tmp_path)
    first, last = (" ".join(pages[number].split()) for number in (0, -1))
    assert len(pages) < 35
    for words in (
        *("Not accepted 1,600 GPUs:", run_id(made.LAST), "<i>order.csv: 760 x H100-SXM, 8 x H200"),
        "Not run burn, adam",
        "torn.parquet",
        "FAIL: 8 GPUs, on gpu7: SKU H100-SXM, and not H200.",
        "FAIL: 16 GPUs, on gpu[17-20]/[0,2,4,6]: too slow (heat)",
        f"{made.serial_of(made.WARNED)}: warning: 14 memory rows",
    ):
        assert words in first
    named = Counter()
    for verdict, gpus in re.findall(r"(FAIL|INCOMPLETE): (?:(\d+) GPUs)?", first):
        named[verdict.lower()] += int(gpus or 1)
    assert named == Counter(gpu["verdict"] for gpu in sheet.gpus if gpu["verdict"] != "pass")
    assert re.search(f"Signatures Not accepted. Run {run_id(made.LAST)}.* Signature", last)
    passing = re.findall(r"^ *(gpu\S+) +(GPU-\S+) +(\S+) +(\d+) +\d\d +0/0", "".join(pages), re.M)
    passed = {gpu["device_id"] for gpu in sheet.gpus if gpu["verdict"] == "pass"}
    assert passing == [
        (name_of(gpu), id_of(gpu)[:12], made.sku_of(gpu), made.serial_of(gpu))
        for gpu in range(1600)
        if id_of(gpu) in passed
    ]
