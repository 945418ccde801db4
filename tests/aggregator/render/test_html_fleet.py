"""An operator's jobs on the page of a large fleet, checked against the other reports."""

import itertools
import re
import subprocess
from uuid import UUID

import numpy as np
import pytest

import fleetbench
from tests.aggregator.history import History, day
from tests.aggregator.render import seeded_fleet as made
from tests.aggregator.render.seeded_fleet import id_of, node_of
from tests.tools import need

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return made.write_fleet(tmp_path_factory.mktemp("fleet"))


@pytest.fixture(scope="module")
def text(store):
    return fleetbench.html_report(store)


@pytest.fixture
def page(visit, text):
    return visit(text)


def copy(page, what, section="act"):
    """By keyboard, and read back by pasting."""
    page.locator(f"#{section}").get_by_role("button", name=re.compile(f"Copy .* {what}")).press(
        "Enter"
    )
    page.evaluate("document.body.append(document.createElement('textarea'))")
    pasted = page.locator("textarea").last
    pasted.press("Control+V")
    return pasted.input_value().split(",")


def ids(*gpus):
    return sorted(map(id_of, itertools.chain(*gpus)))


def number(text):
    return float(text.split()[0].replace(",", ""))


def test_each_action_leads_to_the_names_that_findings_gives(page, store):
    worst = {}
    for row in fleetbench.findings(store).findings:
        worst.setdefault(row["device_id"], row)
    for action in ("replace", "reset", "inspect", "configure"):
        rows = [row for row in worst.values() if row["action"] == action]
        page.locator("#todo a", has_text=f"{action} {len(rows)}").press("Enter")
        assert sorted(copy(page, "id")) == sorted(row["device_id"] for row in rows)
        assert sorted(copy(page, "node")) == sorted({row["node"] for row in rows})


def test_every_count_leads_to_names(page, store):
    def total(label):
        return page.locator("#totals div", has_text=label).get_by_role("link")

    total("untested").click()
    assert sorted(copy(page, "id")) == ids(made.BUSY, made.LOST, made.SKIPPED)
    page.locator("#notices li", has_text="driver: 580").get_by_role("link").click()
    assert sorted(copy(page, "id")) == ids(made.NEW_DRIVER)
    page.locator("#act .lead").get_by_role("link", name="Clear").click()
    page.locator("#coverage").get_by_role("link", name="1 failed").click()
    assert copy(page, "id") == [id_of(made.HUNG)]
    total("GPUs").click()
    assert len(copy(page, "id")) == 1600
    for label, verdict in (("nodes fail", "fail"), ("incomplete", "incomplete"), ("pass", "pass")):
        names = [row["node"] for row in fleetbench.nodes(store).rows if row["verdict"] == verdict]
        assert total(label).inner_text() == str(len(names))
        total(label).click()
        assert sorted(copy(page, "node", "nodes")) == sorted(names)
    assert copy(page, "node", "nodes")[:9] == [f"gpu{n}" for n in (0, 1, 3, 4, 5, 6, 7, 8, 10)]


def test_the_map_shows_the_rack_that_runs_hot(page):
    assert page.locator("#map .rack h3 > a").all_inner_texts() == [f"r{n}" for n in range(1, 26)]
    rack = page.locator("#map .rack").nth(2)
    assert rack.locator(".squares .fail").count() == 4
    rack.get_by_role("link", name="4 of 8 fail").click()
    assert sorted(copy(page, "id")) == ids(made.HOT)
    rack.locator(".squares .pass").first.click()
    assert page.inner_text("#lookup h3").split() == ["gpu16", "pass"]
    assert page.locator("#lookup tbody tr").count() == 8


def test_a_healthy_gpu_is_looked_up_and_its_link_can_be_sent(page, store):
    page.keyboard.type("/1652000000042")
    page.locator("#act .others a").first.press("Enter")
    address = page.url.partition("#")[0] + page.get_attribute("#lookup h3 a", "href")
    page.goto("about:blank")
    page.goto(address)
    card = page.locator(".story:focus")
    assert card.locator("dd").all_inner_texts()[:4] == [
        "gpu5",
        "r1",
        "0000:38:00.0",
        "1652000000042",
    ]
    sql = f"SELECT rate, peer_rate FROM standings WHERE device_id = '{id_of(42)}'"
    shown = [number(cell) for cell in card.locator("td").all_inner_texts()[1:3]]
    assert shown == [round(rate, 1) for rate in fleetbench.query(sql, store)[0].values()]


def test_a_history_dates_its_onset_and_failures_without_hovering(page):
    dates = [f"{day(night):%Y-%m-%d}" for night in made.NIGHTS]
    page.locator("#act").get_by_role("link", name=node_of(made.HUNG), exact=True).click()
    assert page.text_content("#lookup .since") == f"since {dates[-4]}"
    assert page.locator("#lookup .cross").count() == 4
    assert ", ".join(f"{date} timeout" for date in dates[-4:]) in page.inner_text("#lookup")
    page.locator("#act").get_by_role("link", name="gpu19").first.click()
    assert page.text_content("#lookup .since") == f"since {dates[-5]}"


def test_skus_are_compared_as_the_report_has_them_and_by_tokens(page, store):
    rates = {
        (row["sku"], row["case_id"]): float(f"{row['rate']:.4g}") for row in fleetbench.skus(store)
    }
    skus = sorted(made.RATES)
    bars = [number(text) for text in page.locator("#skus .bars b").all_inner_texts()]
    assert bars == [rates[sku, made.CASE] for sku in skus]
    chart = page.locator("#skus figure", has_text="8B qkv")
    assert chart.locator("text").all_text_contents()[-3:] == ["16", "128", "2,048"]
    for sku, key in zip(skus, chart.locator("small").all_inner_texts(), strict=True):
        layers = [rates[sku, f"gemm-bf16-6144x{tokens}x4096-tn"] for tokens in (16, 128, 2048)]
        assert [number(text) for text in key.split(maxsplit=2)[2].split("→")] == layers


def test_a_whole_name_matches_only_itself(page):
    page.select_option("#show", "all")
    for words, devices in (("l4", 192), ("gpu1", 8), ("gpu1, gpu2", 16), ("r2", 64), ("L40", 256)):
        page.fill("#search", words)
        assert page.inner_text("#act .lead").startswith(f"{devices} of 1,600 devices")


def test_reload_and_back_keep_the_filter_the_order_and_the_theme(page):
    def state():
        look = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return page.inner_text("#act"), page.input_value("#search"), page.input_value("#sku"), look

    first = state()
    page.click("#theme")
    page.select_option("#sku", "H100-SXM")
    page.locator("#search").press_sequentially("hot")
    page.locator("#act").get_by_role("button", name="Device").click()
    chosen = state()
    assert all(now != before for now, before in zip(chosen, first, strict=True))
    assert "16 of 212 devices, by device." in chosen[0]
    page.reload()
    assert state() == chosen
    page.locator("#todo a").first.click()
    assert page.input_value("#search") == ""
    page.go_back()
    assert state() == chosen


def test_every_view_fits_a_phone(visit, text):
    page = visit(text, viewport={"width": 360, "height": 700})
    for link in ("#todo a", "#act tbody a", "#lookup .facts a"):
        page.locator(link).first.click()
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_printed_page_has_every_row_and_column_and_states_its_filter(page, tmp_path):
    page.click("#theme")
    page.select_option("#kind", "fleet")
    page.pdf(path=tmp_path / "page.pdf", format="A4")
    printed = subprocess.check_output([need("pdftotext"), tmp_path / "page.pdf", "-"], text=True)
    assert "Filtered by finding: fleet." in printed
    assert [gpu for gpu in made.NEW_DRIVER if id_of(gpu)[:12] not in printed] == []
    assert printed.count("driver: 580, was 570") >= len(made.NEW_DRIVER)
    assert "256/256" in printed  # in the last column of coverage
    assert page.locator("#act tbody tr").count() == 10
    page.emulate_media(media="print")
    assert page.evaluate("+getComputedStyle(document.body).color.match(/\\d+/)[0]") < 50


def test_ten_thousand_gpus_are_whole_even_if_all_fail(visit, tmp_path):
    past, rng = History(tmp_path / "store", noise=0.01), np.random.default_rng(0)
    names = [f"GPU-{UUID(bytes=rng.bytes(16))}" for _ in range(10_000)]
    for gpu, name in enumerate(names):
        card = {
            "device_id": name,
            "node": f"gpu-{gpu // 8:04}.cluster.example",
            "serial": f"16{gpu:011}",
        }
        for case in range(16):
            past.add(gpu, 79, 500.0, case_id=f"gemm-{case}", **card)
        past.add(gpu, 79, status="wrong", reason=f"{gpu} of 67,108,864 elements differ", **card)
    text = fleetbench.html_report(past.save())
    assert len(text.encode()) < 5_000_000
    page = visit(text)
    assert "no room" not in page.inner_text("main")
    assert sorted(copy(page, "id")) == sorted(names)
    page.fill("#search", names[-1])
    page.locator("#act tbody a").click()
    assert page.locator("#lookup tbody tr").count() == 17
