"""What the page costs to build, to open and to move through, with 2,000 runs and with 1,000 steps.

Each page is measured beside one a tenth of its size. The runs are made from the synthetic sample. Times are
CPU time, in the browser that of the page's own thread, so they leave out waiting and drawing the pixels.
"""

import argparse
import json
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from chromium import chromium
from playwright.sync_api import Browser

import whowhen
from whowhen.reports.page import write_page

Logs = list[whowhen.Trajectory]
DRAWN = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
KEYS = {"next_run": "J", "next_step": "j", "next_suspect": "s"}


def many_runs(sample: Logs, count: int) -> Logs:
    return [
        replace(log, id=f"run-{n}", task=f"{log.task} ({n})", label=None)
        for n, log in enumerate(islice(cycle(sample), count))
    ]


def many_agents(sample: Logs, count: int) -> Logs:
    return [
        replace(log, steps=tuple(replace(step, agent=f"{step.agent} {log.id}") for step in log.steps))
        for log in many_runs(sample, count)
    ]


def many_steps(sample: Logs, count: int) -> Logs:
    """Every tenth step is long enough to be folded."""
    steps = islice(cycle(step for log in sample for step in log.steps), count)
    longer = (replace(step, content=step.content * (1 if n % 10 else 50)) for n, step in enumerate(steps))
    return [replace(sample[0], steps=tuple(longer), label=None)]


def in_browser(browser: Browser, path: Path, several: bool, repeats: int) -> dict[str, float]:
    """Milliseconds."""
    tab = browser.new_page(viewport={"width": 1366, "height": 768})
    tools = tab.context.new_cdp_session(tab)
    tab.goto(path.parent.as_uri())  # so that the page loads in a process whose clock has started
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def clock() -> float:
        tab.evaluate(DRAWN)
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return 1000 * next(own["value"] for own in metrics if own["name"] == "ThreadTime")

    def cost(action: Callable[[], object], times: int = 1) -> float:
        def once() -> float:
            started = clock()
            action()
            return clock() - started

        return round(median(once() for _ in range(times)), 1)

    costs = {"open": cost(partial(tab.goto, path.as_uri()))}
    for name, key in KEYS.items():
        if several or name != "next_run":
            costs[name] = cost(partial(tab.keyboard.press, key), repeats)
    costs["mark"] = cost(partial(tab.keyboard.press, "m"))
    tab.keyboard.press("Enter")  # leaves the reason's box
    if several:
        costs["patterns"] = cost(partial(tab.keyboard.press, "p"))
    tab.keyboard.press("/")
    costs["search"] = cost(lambda: (tab.keyboard.insert_text("the price"), tab.keyboard.press("Enter")))
    if not tab.locator("mark.match").count():
        raise SystemExit("error: the search found nothing, so the page did not work.")
    tab.context.close()
    return costs


def measure(browser: Browser, model: whowhen.Model, logs: Sequence[whowhen.Trajectory], repeats: int) -> dict:
    answers = [model.attribute(log) for log in logs]
    with TemporaryDirectory() as folder:
        started = time.process_time()
        write_page(path := Path(folder) / "runs.html", logs, answers, model=model)
        built = {"build": round(1000 * (time.process_time() - started), 1)}
        costs = built | in_browser(browser, path, len(logs) > 1, repeats)
        return {"megabytes": round(path.stat().st_size / 1e6, 2), "milliseconds": costs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    sample, model = whowhen.read_logs("sample"), whowhen.load_model("evidence")
    sizes = {many_runs: arguments.runs, many_agents: arguments.runs, many_steps: arguments.steps}
    with chromium() as browser:
        result: dict[str, object] = {"chromium": browser.version, "cores": os.cpu_count()}
        measure(browser, model, many_runs(sample, 2), 1)  # warms up
        for make, size in sizes.items():
            small, large = (
                measure(browser, model, make(sample, n), arguments.repeats) for n in (size // 10, size)
            )
            ratios = {
                name: round(own / small["milliseconds"][name], 1)
                for name, own in large["milliseconds"].items()
            }
            result[make.__name__] = {size // 10: small, size: large, "ratios": ratios}
    print(json.dumps(result | {"load_average": round(os.getloadavg()[0], 1)}, indent=2))


if __name__ == "__main__":
    main()
