"""The baselines that use no language model and are fitted on labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from whowhen.data.corpus import step_counts
from whowhen.evaluation.predictions import COMMONEST, RANKER, Prediction, Systems
from whowhen.models.classifier.head import Head
from whowhen.models.classifier.judge import ClassifierJudge
from whowhen.recipe.settings import HeadSettings
from whowhen.records import Attribution, Trajectory
from whowhen.strategies import search
from whowhen.training.head_fit import fit_ranker

StepCounts = Mapping[str, Mapping[int, int]]


def commonest_step(log: Trajectory, step_counts: StepCounts) -> Attribution:
    """The step labelled most often in training, of those that this log has.

    It counts within the log's own subset where training had it. The classifier isn't told the subset,
    but a weak baseline would flatter it.
    """
    counts = Counter(step_counts.get(log.subset or "", {}))
    if not counts:
        counts = sum(map(Counter, step_counts.values()), Counter())
    scores = tuple(counts[step] / counts.total() for step in range(len(log.steps)))
    step = scores.index(max(scores))
    return Attribution(
        id=log.id,
        strategy="constant",
        agent=log.steps[step].agent,
        step=step,
        scores=scores,
        prompt_tokens=0,
        reply_tokens=0,
    )


@dataclass
class Baselines:
    ranker: Head
    step_counts: StepCounts
    seed: int

    def predict(self, logs: Sequence[Trajectory], strategies: Sequence[str], fold: int | None) -> Systems:
        judge = ClassifierJudge(self.ranker)
        return {
            COMMONEST: [Prediction(commonest_step(log, self.step_counts), fold, self.seed) for log in logs],
            RANKER: [
                Prediction(search(log, judge, name), fold, self.seed) for log in logs for name in strategies
            ],
        }


def cross_validated(
    logs: Sequence[Trajectory],
    wanted: Sequence[Trajectory],
    folds: Mapping[str, int],
    strategies: Sequence[str],
) -> Systems:
    """Baselines for a judge that has no training logs: each `wanted` log's come from the other folds."""
    systems: Systems = {COMMONEST: [], RANKER: []}
    for fold in sorted({folds[log.task_id] for log in wanted}):
        training = [log for log in logs if folds[log.task_id] != fold]
        fitted = Baselines(fit_ranker(training, HeadSettings(), 0)[0], step_counts(training), 0)
        held_out = [log for log in wanted if folds[log.task_id] == fold]
        for name, predictions in fitted.predict(held_out, strategies, fold).items():
            systems[name] += predictions
    return systems
