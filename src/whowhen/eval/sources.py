"""Find the predictions that an argument names, and the logs that they answer for."""

import logging
from collections.abc import Sequence
from pathlib import Path

from whowhen.data_prep.corpus import Corpus, data_hash
from whowhen.errors import InputError
from whowhen.eval import upstream
from whowhen.eval.predictions import METRICS_FILE, PREDICTIONS_FILE, Prediction, matched, read_predictions
from whowhen.files import read_json, read_text
from whowhen.trajectory import Trajectory

logger = logging.getLogger(__name__)


def read_answers(
    path: Path, corpus: Corpus, logs: Sequence[Trajectory]
) -> tuple[list[Prediction], list[Trajectory]]:
    """A file answers for all of `logs`. A result folder answers for those that it was run on."""
    if path.is_dir():
        predictions = matched(read_predictions(path / PREDICTIONS_FILE), logs, str(path))
        if not (path / METRICS_FILE).exists():
            return predictions, list(logs)
        ids = {prediction.answer.id for prediction in predictions}
        own, metrics = [log for log in logs if log.id in ids], read_json(path / METRICS_FILE)
        if not isinstance(metrics, dict) or metrics.get("data", {}).get("hash") != data_hash(own):
            raise InputError(
                f"{path / METRICS_FILE}, key data.hash: this folder was made from other logs or labels than "
                f"{corpus.source} has. Pass that data, or name {path / PREDICTIONS_FILE} to score it anyway."
            )
        if seen := metrics.get("logs_of_trained_tasks"):
            logger.warning(
                "%s: NOT held out. Its adapter was trained on the tasks of %s of its logs.", path, seen
            )
        return predictions, own
    if upstream.is_upstream_file(path, text := read_text(path)):
        own = upstream.covered(path, corpus, logs)
        return matched(upstream.read_blocks(path, text, corpus, own), own, str(path)), own
    return matched(read_predictions(path), logs, str(path)), list(logs)
