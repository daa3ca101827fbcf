"""What the tests of Cline, OpenCode, browser-use and verifiers share."""

import json

from random_runs import says
from support import ROOT, whowhen

INPUTS, PRODUCED = ROOT / "tests/logs/inputs/readers", ROOT / "tests/logs/produced"
CLINE, OPENCODE = INPUTS / "01-cline-results-as-user.json", INPUTS / "02-opencode-export.json"
VERIFIERS, BROWSER = INPUTS / "03-task-is-a-category.jsonl", INPUTS / "13-browser-use-history.json"
TASK = "How many tins cover the wall?"


def shown(path):
    result = whowhen("show", path, "--json")
    assert (result.code, result.err) == (0, "")
    return [json.loads(line) for line in result.out.splitlines()]


def steps(log):
    return [
        tuple(step[key] for key in ("agent", "kind", "tool", "failed", "content")) for step in log["steps"]
    ]


def notes(text):
    return says(text, "system", "system")


def outline(log):
    return [(step.agent, step.tool or step.kind, step.failed) for step in log.steps]


def uses(agent, *tools):
    """The outline of a call and a result for each tool. A name that ends in ! has failed."""
    return [
        own for tool in tools for own in ((agent, "agent", False), (agent, tool.rstrip("!"), "!" in tool))
    ]
