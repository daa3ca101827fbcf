"""Make docs/page.png and docs/page-patterns.png, from the synthetic sample and the `evidence` model.

Usage: python scripts/screenshot_page.py
It needs the dev extra and Chromium. The marks are the sample's own labels.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

from chromium import chromium

import whowhen
from whowhen.records import label_of
from whowhen.reports.page import write_page

DOCS = Path(__file__).parents[1] / "docs"
MARKED_RUNS = 3


def main() -> None:
    logs, model = whowhen.read_logs("sample"), whowhen.load_model("evidence")
    answers, by_id = [model.attribute(log) for log in logs], {log.id: log for log in logs}
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        path = Path(folder) / "runs.html"
        write_page(path, [replace(log, label=None) for log in logs], answers, model=model)
        tab = browser.new_page(viewport={"width": 1360, "height": 830})
        tab.goto(path.as_uri())
        tab.screenshot(path=DOCS / "page-patterns.png")
        tab.click(".pattern .open")
        for index in reversed(range(MARKED_RUNS)):
            tab.locator(".run").nth(index).click()
            label = label_of(by_id[tab.inner_text("#heading h2")])
            tab.locator(".step").nth(label.step).click()
            tab.keyboard.press("m")
            tab.fill("#reason", label.reason or "")
            tab.keyboard.press("Enter")
        tab.select_option("#kind", "wrong_fact")
        tab.mouse.move(0, 0)
        tab.screenshot(path=DOCS / "page.png")


if __name__ == "__main__":
    main()
