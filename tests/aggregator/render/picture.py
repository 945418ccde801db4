"""Makes the README's picture: python -m tests.aggregator.render.picture"""

import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import fleetbench
from tests.aggregator.render.seeded_fleet import write_fleet
from tests.tools import find

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
        browser = playwright.chromium.launch(executable_path=find("chromium"), args=offline)
        page = browser.new_page(viewport={"width": 1280, "height": 1020}, offline=True)
        page.set_content(fleetbench.html_report(write_fleet(folder)))
        page.screenshot(path=Path(__file__).parents[3] / "docs/images/report.png")
