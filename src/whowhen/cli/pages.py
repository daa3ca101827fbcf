"""The --html flag. The page's modules are imported only when it is given."""

import logging
from collections.abc import Sequence
from pathlib import Path

from whowhen.masking.runs import Masking
from whowhen.models.model import Model
from whowhen.records import Attribution, Trajectory
from whowhen.reports.patterns import Report

logger = logging.getLogger(__name__)


def check(path: Path | None) -> None:
    if path:
        from whowhen.reports.page import check_page_path

        check_page_path(path)


def write(
    path: Path,
    logs: Sequence[Trajectory],
    answers: Sequence[Attribution | None] | None,
    masking: Masking,
    report: Report | None = None,
    model: Model | None = None,
) -> None:
    from whowhen.reports.page import write_page

    write_page(path, logs, answers, masking, report=report, model=model)
    logger.info("Wrote %s", path)
