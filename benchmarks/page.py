"""The size of the page of made-up fleets, and the work that Chromium has to open it.

python -m benchmarks.page FOLDER [--nodes 25 1250]

The stores are those of reports.py, with 30 nights, and are written under FOLDER once. The times are
the CPU time of the browser's main thread, which other programs disturb less than the clock's.
"""

import argparse
from itertools import pairwise
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

import fleetbench
from benchmarks import seeded_fleet
from tests.tools import find

NIGHTS, REPEATS = 30, 3


def open_once(browser: Browser, path: Path, node: str) -> list[float]:
    """Seconds until the list is drawn, until a search has answered, and until a GPU is drawn."""
    page = browser.new_page(offline=True)
    steps = (
        (lambda: page.goto(path.as_uri()), "#act tbody tr"),
        (lambda: page.fill("#search", f"{node}/2"), "#chosen .filter"),
        (lambda: page.press("#search", "Enter"), "#lookup .history"),
    )
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    totals = [0.0]
    for act, drawn in steps:
        act()
        page.wait_for_selector(drawn)
        metrics = session.send("Performance.getMetrics")["metrics"]
        totals += [each["value"] for each in metrics if each["name"] == "TaskDuration"]
    page.close()
    return [later - earlier for earlier, later in pairwise(totals)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--nodes", type=int, nargs="+", default=[25, 1250, 10_000])
    given = parser.parse_args()
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
        browser = playwright.chromium.launch(executable_path=find("chromium"), args=offline)
        for nodes in given.nodes:
            store = given.folder.resolve() / f"{nodes}-nodes-{NIGHTS}-runs"
            if not store.exists():
                seeded_fleet.write(str(store), nodes, NIGHTS)
            path = store.with_suffix(".html")
            size = path.write_bytes(fleetbench.html_report(store).encode())
            tries = [open_once(browser, path, f"gpu-node-{nodes - 1:05}") for _ in range(REPEATS)]
            opening, search, gpu = map(min, zip(*tries, strict=True))
            print(
                f"{nodes * seeded_fleet.GPUS_PER_NODE:7,} GPUs {size / 1e6:5.1f} MB; opens in "
                f"{opening:.2f} s, a search {search:.2f} s, a GPU {gpu:.2f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
