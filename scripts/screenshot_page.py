"""Make docs/page.png: the page of some sample runs, with their own synthetic labels as the marks.

Usage: python scripts/screenshot_page.py
It needs the dev extra, and Chromium on PATH or named in WHOWHEN_CHROMIUM.
"""

import os
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from playwright.sync_api import sync_playwright

import whowhen
from whowhen.report.page import write_page
from whowhen.trajectory import label_of

PICTURE = Path(__file__).parents[1] / "docs" / "page.png"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
MARKED_RUNS = 3


def main() -> None:
    chromium = shutil.which(os.environ.get("WHOWHEN_CHROMIUM") or "chromium")
    if chromium is None:
        sys.exit("error: no Chromium. Install it, or name its program in WHOWHEN_CHROMIUM.")
    logs, model = whowhen.read_logs("sample")[::6], whowhen.load_model()
    answers = [model.attribute(log) for log in logs]
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = Path(folder) / "runs.html"
        write_page(path, [replace(log, label=None) for log in logs], answers)
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        tab = browser.new_page(viewport={"width": 1360, "height": 700})
        tab.goto(path.as_uri())
        for index, label in enumerate(map(label_of, logs[:MARKED_RUNS])):
            tab.locator(".run").nth(index).click()
            tab.locator(".step").nth(label.step).click()
            tab.keyboard.press("m")
            tab.fill("#reason", label.reason or "")
            tab.keyboard.press("Enter")
        tab.mouse.move(0, 0)
        tab.screenshot(path=PICTURE)


if __name__ == "__main__":
    main()
