"""Have a chat model judge whether each of tau2's ten largest patterns is one problem, rightly titled.

python scripts/benchmark_titles.py name REQUESTS               writes the batch in which a judge names them
python scripts/benchmark_titles.py review REQUESTS NAMES       writes a reviewer's batch, from those replies
python scripts/benchmark_titles.py score NAMES REVIEWS         prints the verdicts, from both batches' replies

Each pattern is reviewed under its judge's title and under its offline one. As a control, the judge's title
is also put over runs that are drawn from the whole domain. The reviewer can't tell the three apart.
"""

import json
import random
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import whowhen
from whowhen.models.chat.ledger import Ledger
from whowhen.models.load import load
from whowhen.models.options import Options
from whowhen.records import digest
from whowhen.workflows.patterns import find

DOMAINS = ["tau2-retail", "tau2-airline"]
TOP, SAMPLE, STEP_CHARACTERS = 10, 8, 500
QUESTION = """\
A tool put failed runs of a customer-service agent into one group, and gave it the title above. You see a \
random sample of the group: for each run, the step that is blamed and a reviewer's reason. Be strict.
- "fitting": how many of these runs show the problem that the title states. Ids and amounts may differ.
- "one_problem": true if at least three quarters of the runs are one problem, which one change to the \
prompt, tools or code would address.
- "rightly_titled": true if the title tells an engineer what that problem is, and is true of at least three \
quarters of the runs.
Reply with one JSON object: {"fitting": N, "one_problem": true or false, "rightly_titled": true or false}"""


def largest(logs: list[whowhen.Trajectory], name: str, ledger: Ledger) -> list[whowhen.Pattern]:
    with TemporaryDirectory() as cache:
        options = Options(ledger=ledger, cache=Path(cache))
        ledger.failures.clear()  # or the first domain's open requests would hold back the second's
        report, _ = find(load(name, options), logs, ["ranked"], None, options.masking, TOP)
    return report.patterns[:TOP]


def review_prompt(title: str, logs: list[whowhen.Trajectory]) -> str:
    lines = [f"Title: {title}\n"]
    for log in random.Random(0).sample(logs, min(SAMPLE, len(logs))):
        step = log.steps[log.label.step]
        text = " ".join(step.content.split())[:STEP_CHARACTERS]
        lines.append(f"Step by {step.speaker}: {text}\nReason: {log.label.reason}\n")
    return "\n".join([*lines, QUESTION])


def cases(ledger: Ledger) -> list[dict[str, Any]]:
    found = []
    for domain in DOMAINS:
        logs = {log.id: log for log in whowhen.read_logs(domain) if log.label}
        named = largest([*logs.values()], "openai:frontier", ledger)
        offline = largest([*logs.values()], "evidence", Ledger())
        for rank, (pattern, plain) in enumerate(zip(named, offline, strict=True), 1):
            assert pattern.runs == plain.runs
            drawn = random.Random(rank).sample(sorted(logs), len(pattern.runs))
            for kind, own, runs in (
                ("judge", pattern, pattern.runs),
                ("offline", plain, plain.runs),
                ("control", pattern, drawn),
            ):
                prompt = review_prompt(own.description, [logs[run] for run in runs])
                about = {"domain": domain, "kind": kind, "runs": len(runs), "title": own.description}
                found.append(about | {"fix": own.fix, "prompt": prompt})
    return found


def write_reviews(path: Path, names: Path) -> None:
    prompts = sorted((case["prompt"] for case in cases(Ledger(replies=[names]))), key=digest)
    rows = [
        {"custom_id": digest(own), "body": {"messages": [{"role": "user", "content": own}]}}
        for own in prompts
    ]
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def score(names: Path, reviews: Path) -> dict[str, Any]:
    rows = map(json.loads, reviews.read_text().splitlines())
    texts = {row["custom_id"]: row["response"]["body"]["choices"][0]["message"]["content"] for row in rows}
    judged = cases(Ledger(replies=[names]))
    passed: dict[str, dict[str, int]] = {domain: {} for domain in DOMAINS}
    for case in judged:
        case |= json.loads(texts[digest(case.pop("prompt"))])
        counts = passed[case["domain"]]
        counts[case["kind"]] = counts.get(case["kind"], 0) + (case["one_problem"] and case["rightly_titled"])
    return {"passed_of_ten": passed, "patterns": [case for case in judged if case["kind"] != "control"]}


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["name", requests]:
            cases(ledger := Ledger(batch=Path(requests)))
            ledger.settle()
        case ["review", requests, names]:
            write_reviews(Path(requests), Path(names))
        case ["score", names, reviews]:
            print(json.dumps(score(Path(names), Path(reviews)), indent=1))
        case _:
            sys.exit(__doc__)
