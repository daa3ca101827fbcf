"""The baselines that are fitted on labels, and use no language model."""

from collections import Counter
from collections.abc import Mapping, Sequence

from whowhen.data.catalogue import public_subset
from whowhen.data.corpus import of_other_tasks, step_counts, task_count
from whowhen.evaluation.predictions import COMMONEST, RANKER, Prediction, Systems
from whowhen.models.head import Head
from whowhen.models.model import answer_all
from whowhen.models.step_model import StepModel
from whowhen.recipe.settings import HeadSettings
from whowhen.records import Attribution, Trajectory
from whowhen.training.head_fit import fit_ranker

StepCounts = Mapping[str, Mapping[int, int]]


def commonest_step(log: Trajectory, step_counts: StepCounts) -> Attribution:
    """Answer with the step that was labelled most often in training, of those that this log has.

    It counts within the log's own subset where training had it. The classifier isn't told the subset,
    but a weak baseline would flatter it.
    """
    subset = log.subset or ""
    counts = Counter(step_counts.get(subset) or step_counts.get(public_subset(subset)))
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


def baseline_answers(
    ranker: Head,
    counts: StepCounts,
    logs: Sequence[Trajectory],
    strategies: Sequence[str],
    fold: int | None,
    seed: int,
) -> Systems:
    ranked = answer_all(StepModel(RANKER, ranker), logs, strategies)
    return {
        COMMONEST: [Prediction(commonest_step(log, counts), fold, seed) for log in logs],
        RANKER: [Prediction(answer, fold, seed) for _, answer in ranked],
    }


def cross_validated(
    logs: Sequence[Trajectory],
    wanted: Sequence[Trajectory],
    folds: Mapping[str, int],
    strategies: Sequence[str],
) -> Systems:
    """Return baselines for a model with no training logs. Each `wanted` log's are fitted outside its fold.

    There are none if the sources share so many tasks that a fold leaves too few to fit them on.
    """
    systems: Systems = {COMMONEST: [], RANKER: []}
    for fold in sorted({folds[log.id] for log in wanted}):
        training = of_other_tasks(logs, [log for log in logs if folds[log.id] == fold])
        if task_count(training) < 2:
            return {}
        held_out = [log for log in wanted if folds[log.id] == fold]
        ranker = fit_ranker(training, HeadSettings(), 0)
        answers = baseline_answers(ranker, step_counts(training), held_out, strategies, fold, 0)
        for name, predictions in answers.items():
            systems[name] += predictions
    return systems
