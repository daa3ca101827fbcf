"""Damaged files of Cline, OpenCode, browser-use and verifiers."""

import json

import pytest
from agent_exports import (
    BROWSER,
    CLINE,
    OPENCODE,
    PRODUCED,
    VERIFIERS,
)
from random_runs import survives_damage
from support import read_rows


@pytest.mark.parametrize(
    "pattern", ["cline/*/1*.messages.json", "cline-stream.*", "opencode-stream.*", "verifiers-traces.*"]
)
def test_damage_to_what_they_wrote(pattern, tmp_path):
    (path,) = PRODUCED.glob(pattern)
    documents = read_rows(path) if path.suffix == ".jsonl" else [json.loads(path.read_text())]
    survives_damage(documents, tmp_path / "run.json", 15)


@pytest.mark.parametrize("path", [CLINE, OPENCODE, VERIFIERS, BROWSER], ids=lambda path: path.stem)
def test_damage(path, tmp_path):
    documents = read_rows(path) if path == VERIFIERS else [json.loads(path.read_text())]
    survives_damage(documents, tmp_path / "run.json")
