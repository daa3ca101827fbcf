"""The table of a generator's stages."""

import re

from support import plain_log

from whowhen import Attribution
from whowhen.evaluation.predictions import BASE, MODEL, SFT, Prediction
from whowhen.evaluation.results import rows_beside_baselines
from whowhen.reports.tables import tables


def test_one_table_has_each_stage_and_its_paired_gains():
    logs = [plain_log(4, 1, id=f"{n}", task_id=f"{n}", task=f"Task {n}") for n in range(10)]

    def right_on(count):
        return [
            Prediction(Attribution(id=log.id, strategy="all_at_once", agent="agent 1", step=1 + (n >= count)))
            for n, log in enumerate(logs)
        ]

    rows = rows_beside_baselines("generator", {BASE: right_on(1), SFT: right_on(7), MODEL: right_on(5)}, logs)
    overview = tables(rows).split("\n\n")[1]
    cells = dict(re.findall(r"^\| (.+?) +\| +([-+\d.]+) ", overview, re.MULTILINE))
    expected = {
        "prompted base": "10.0",
        "SFT alone": "70.0",
        "generator": "50.0",
        "SFT alone over prompted base": "+60.0",
        "generator over prompted base": "+40.0",
        "generator over SFT alone": "-20.0",
    }
    assert expected.items() <= cells.items()
    assert [row.system for row in rows if row.is_result] == ["generator"]  # a card quotes only these
