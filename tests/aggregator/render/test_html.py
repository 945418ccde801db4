"""The page in a real browser."""

import json
import re

import pytest

from fleetbench import html_report
from fleetbench.aggregator.render.html.packing import Packer, dump
from fleetbench.api.import_results import import_results
from tests.aggregator.history import History
from tests.aggregator.made_up import gpu, ok, outcome, record

HOSTILE = "</script><img src=x onerror=alert(1)><!--$data'\""
pytestmark = pytest.mark.filterwarnings("ignore:skipped ")


def write_fleet(folder):
    """Two SKUs for 12 days. One GPU overheats, one is always slow, and one fails at the end."""
    lines = ["measured_at,node,device_id,sku,dtype,m,n,k,tflops,clock_mhz,temperature_c,status"]
    for day in range(1, 13):
        for number in range(24):
            node, sku, rate = f"n{number}", *(("L4", 50), ("L40S", 200))[number % 2]
            rate, load, status = rate * (1 + (number * 7 + day * 3) % 5 / 1000), "1500,60", "ok"
            if number == 0 and day > 8:
                rate, load = rate * 0.8, "1200,88"
            if number == 1:
                node, rate = HOSTILE.replace('"', '""'), rate * 0.9
            if number == 2 and day == 12:
                status = "timeout"
            device = f'"{node}",GPU-{number},{sku}'
            lines.append(f"2024-06-{day:02},{device},bf16,64,64,64,{rate},{load},{status}")
    (path := folder / "fleet.csv").write_text("\n".join(lines))
    import_results(path, folder / "store")
    (folder / "store/results/torn.parquet").write_bytes(b"PAR1")
    return folder / "store"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    return html_report(write_fleet(tmp_path_factory.mktemp("fleet")), max_age="99999d")


def listed(page):
    return page.locator("#act tbody td:first-child b").all_inner_texts()


@pytest.mark.slow
def test_it_opens_on_the_verdict_and_the_devices_to_act_on(visit, fleet):
    page = visit(fleet)
    assert page.inner_text("h1") == "3 GPUs need attention"
    assert listed(page) == ["n2", "n0", HOSTILE]
    assert re.search(r"−20\.\d%.*2024-06-09.*88 °C", page.inner_text("#act"), re.DOTALL)  # noqa: RUF001
    assert "torn.parquet" in page.inner_text("#notices")
    assert page.locator("#coverage .toned").all_inner_texts() == ["11/12", "12/12"]
    assert page.locator("#spread .flagged").count() == 2
    assert page.locator("img").count() == 0


@pytest.mark.slow
def test_it_is_filtered_sorted_and_followed_by_keyboard(visit, fleet):
    page = visit(fleet)
    change = page.get_by_role("button", name="Change")
    change.press("Enter")
    assert listed(page) == ["n0", HOSTILE, "n2"]
    page.keyboard.press("Enter")
    assert listed(page) == [HOSTILE, "n0", "n2"]
    page.select_option("#sku", "L4")
    assert listed(page) == ["n0", "n2"]
    assert page.locator("#spread h3").all_inner_texts() == ["L4"]
    page.keyboard.type("/hot")
    assert listed(page) == ["n0"]
    page.locator("#act").get_by_role("link", name="n0").press("Enter")
    captions = page.locator(".story:focus figcaption").all_inner_texts()
    assert captions[1:] == ["Clock 1,200 MHz", "Temperature 88 °C"]
    assert page.locator(".story:focus figure").first.locator("circle").count() == 12


@pytest.mark.slow
def test_it_fits_a_phone_in_dark_and_light(visit, fleet):
    page = visit(fleet, viewport={"width": 360, "height": 700}, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    red = "+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]"
    dark = page.evaluate(red)
    page.click("#theme")
    assert dark < 50 < 200 < page.evaluate(red)


@pytest.mark.slow
def test_too_little_data_is_said_and_is_no_pass(visit, tmp_path):
    record(tmp_path / "store", (gpu(), ok(150)))  # under a reference that is too weak to fail it
    page = visit(html_report(tmp_path / "store"))
    assert page.get_attribute("#verdict", "class") == "incomplete"
    assert "Speed is not judged yet" in page.inner_text("#notices")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answers", "headline"),
    [
        ([], "Nothing has been verified"),
        ([ok(250)] * 8, "Every GPU passes"),
        ([*[ok(250)] * 8, outcome("lost", "gone")], "1 GPU could not be measured"),
        ([*[ok(250)] * 8, outcome("wrong", "3 differ")], "1 GPU needs attention"),
    ],
)
def test_the_headline_follows_the_results(visit, tmp_path, answers, headline):
    (store := tmp_path / "store").mkdir()
    if answers:
        record(store, *((gpu(node=f"n{i}"), answer) for i, answer in enumerate(answers)))
    assert visit(html_report(store)).inner_text("h1") == headline


@pytest.mark.slow
def test_ten_thousand_failing_nodes_fit_in_5_mb(visit, tmp_path):
    rates = {f"gemm-flops/FP32:{gpu}": 9000 if gpu < 3 else 18000 for gpu in range(8)}
    nodes = ({"node": f"node-{n:05}.{'rack.' * 8}example"} | rates for n in range(10_000))
    (path := tmp_path / "summary.jsonl").write_text("\n".join(map(json.dumps, nodes)))
    import_results(path, tmp_path / "store", sku="L4", measured_at="2024-06-30")
    text = html_report(tmp_path / "store")
    assert len(text.encode()) < 5_000_000
    page = visit(text)
    assert page.inner_text("h1") == "30,000 GPUs need attention"
    assert "no room for" in page.inner_text("#act .lead")
    page.locator("#act .more").click()
    assert len(listed(page)) == 50
    page.fill("#search", "node-09999")
    assert page.locator("#nodes tbody tr").count() == 1


@pytest.mark.slow
def test_devices_with_no_node_are_no_node_and_one_gpu_is_singular(visit, tmp_path):
    page = visit(
        html_report(History(tmp_path / "store").add(0, 79, status="wrong", node=None).save())
    )
    assert page.locator("#totals dt").all_inner_texts() == ["GPU", "untested last run"]
    assert (listed(page), page.locator("#nodes tbody tr").count()) == (["GPU-0x"], 0)


def test_packed_rows_keep_to_their_room_however_long_their_text():
    packer = Packer(room_bytes=15_000)
    rows = [{"name": f"{n}" + "<é" * 5000, "rate": float("nan")} for n in range(100)]
    first = packer.pack(rows, share_bytes=10_000)
    assert 8000 < len(dump([first["rows"], packer.values]).encode()) <= 10_010
    second = packer.pack(reversed(rows), share_bytes=10_000)
    text = dump([first["rows"], second["rows"], packer.values])
    assert 13_000 < len(text.encode()) <= 15_010
    assert "<" not in text
    name, rate = second["rows"][0]
    assert (packer.values[int(name, 16)][:3], rate) == ("99<", None)
