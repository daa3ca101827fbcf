"""Which logs each of a run's trainings learns from, and which it is tested on. No tested task is learnt."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from whowhen.data.choosing import labelling_order
from whowhen.data.corpus import Corpus, natural, of_other_tasks, task_count, task_groups
from whowhen.data.folds import assign_folds, folds_of, require_tasks
from whowhen.errors import InputError, listed
from whowhen.recipe.settings import ProtocolSettings
from whowhen.records import Trajectory, same_agent, system_of

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Round:
    """One training. `seed`, `fold` and `label_budget` mark its predictions."""

    name: str  # of its folder
    title: str
    training: list[Trajectory]
    tested: list[Trajectory]
    training_seed: int
    seed: int
    fold: int | None = None
    label_budget: int | None = None

    def usable(self, successes: Sequence[Trajectory]) -> list[Trajectory]:
        """Return the successful runs that its training may learn from: those of no tested task."""
        groups = task_groups([*successes, *self.training, *self.tested])
        tested = {groups[log.task_id] for log in self.tested}
        return [run for run in successes if groups[run.task_id] not in tested]


@dataclass(frozen=True)
class Schedule:
    rounds: list[Round]

    @property
    def tested(self) -> list[Trajectory]:
        by_id = {log.id: log for own in self.rounds for log in own.tested}
        return [by_id[log_id] for log_id in sorted(by_id)]

    @property
    def only_trained_on(self) -> int:
        logs = list({log.id: log for own in self.rounds for log in (*own.training, *own.tested)}.values())
        return len(logs) - len(self.tested)


def _in(log: Trajectory, subsets: Iterable[str] | None) -> bool:
    return any(same_agent(log.subset or "", name) for name in subsets or ())


def _tested(logs: Sequence[Trajectory], settings: ProtocolSettings) -> list[Trajectory]:
    return natural([log for log in logs if not settings.tested or _in(log, settings.tested)])


def _require_subsets(source: str, logs: Sequence[Trajectory], settings: ProtocolSettings) -> None:
    for key, names in (("tested", settings.tested), ("never_trained", settings.never_trained)):
        if absent := [name for name in names or () if not any(_in(log, [name]) for log in logs if log.label)]:
            raise InputError(
                f"protocol.{key}: {source} has no labelled subset {absent[0]!r}. "
                f"Name some of {listed(sorted({log.subset or '(none)' for log in logs}), 12)}."
            )


def _warn_of_shared_tasks(source: str, rounds: Sequence[Round], tested: Sequence[Trajectory]) -> None:
    """Warn if sources share so many tasks that a round loses over a quarter of the other folds' logs."""
    ids = {log.id for log in tested}
    for own in rounds:
        others, learnt = len(ids) - len(own.tested), sum(log.id in ids for log in own.training)
        if learnt < 0.75 * others:
            logger.warning(
                "%s: each source has its own folds, and these share tasks, so fold %d can train on only %d "
                "of the other folds' %d logs. To divide them as one, pass one folder that holds them all.",
                source,
                own.fold,
                learnt,
                others,
            )
            return


def _cross_validation(corpus: Corpus, logs: Sequence[Trajectory], settings: ProtocolSettings) -> list[Round]:
    """Return one round for each seed and fold. It trains on the logs of every task that it doesn't test."""
    real, count = _tested(logs, settings), settings.folds
    require_tasks(corpus, real, 4 if count == 2 else 3)
    if task_count(real) < count:
        raise InputError(
            f"{corpus.source}: {task_count(real)} labelled tasks can't fill {count} folds. "
            "Label logs of more tasks, or lower protocol.folds."
        )
    rounds = []
    for seed in settings.seeds:
        folds = folds_of(corpus, count, seed)
        for fold in settings.only_folds or range(count):
            # --exclude or protocol.tested can leave a fold empty.
            if tested := [log for log in real if folds[log.id] == fold]:
                name, title = f"seed-{seed}-fold-{fold}", f"Seed {seed}, fold {fold + 1} of {count}"
                training = of_other_tasks(logs, tested)
                rounds.append(Round(name, title, training, tested, training_seed=seed, seed=seed, fold=fold))
    if not rounds:
        raise InputError(f"protocol.only_folds: {corpus.source} has no log to test there. Name another fold.")
    _warn_of_shared_tasks(corpus.source, rounds, real)
    return rounds


def _transfer(source: str, logs: Sequence[Trajectory], settings: ProtocolSettings) -> Iterator[Round]:
    """Yield one round for each held-out system. It trains on no log of that system or of its tasks."""
    real = _tested(logs, settings)
    systems = sorted(set(map(system_of, real)))
    if len(set(map(system_of, logs))) < 2:
        raise InputError(
            f"{source}: protocol.split=system needs the logs of two agent systems. Pass each as its own "
            "--data, or give each log its `subset`."
        )
    if max(settings.only_folds or [0]) >= len(systems):
        raise InputError(f"protocol.only_folds: should be from 0 to {len(systems) - 1}, one for each system.")
    for seed, fold in product(settings.seeds, settings.only_folds or range(len(systems))):
        tested = [log for log in real if system_of(log) == systems[fold]]
        training = [log for log in of_other_tasks(logs, tested) if system_of(log) != systems[fold]]
        title = f"Seed {seed}, without {systems[fold] or 'the logs that have no subset'}"
        yield Round(f"seed-{seed}-fold-{fold}", title, training, tested, seed, seed, fold)


def _drawing_order(logs: Sequence[Trajectory], count: int, draw: int) -> list[Trajectory]:
    """Return the runs in the order in which a user would label them, but one fold's tasks last.

    That keeps tasks to test on, and every `count` draws test every task.
    """
    folds, last = assign_folds(logs, count, draw // count), draw % count
    groups = task_groups(logs)
    kept = sorted((log for log in logs if folds[log.task_id] == last), key=lambda log: groups[log.task_id])
    return labelling_order([log for log in logs if folds[log.task_id] != last], draw) + kept


def _learning_curve(
    source: str, logs: Sequence[Trajectory], settings: ProtocolSettings, started: bool
) -> Iterator[Round]:
    """Yield one round for each draw and number of labels. A draw's larger sets hold its smaller ones."""
    groups, real = task_groups(logs), _tested(logs, settings)
    counted = {log.id for log in real}
    for budget in settings.labels or ():
        for draw in range(settings.draws if budget else 1):
            drawn = _drawing_order(real, settings.folds, draw)[:budget]
            unseen = {groups[log.task_id] for log in real} - {groups[log.task_id] for log in drawn}
            if not unseen:
                raise InputError(
                    f"{source}: {budget} of its {len(real)} labelled logs leave no task to test on. "
                    "Lower protocol.labels."
                )
            free = [log for log in logs if log.id not in counted and groups[log.task_id] not in unseen]
            if started and not budget:
                free = []  # the start answers as it is
            yield Round(
                f"labels-{budget}-draw-{draw}",
                f"{budget} labels, draw {draw + 1} of {settings.draws if budget else 1}",
                sorted(drawn, key=lambda log: log.id) + free,
                [log for log in real if groups[log.task_id] in unseen],
                training_seed=settings.seeds[0],
                seed=draw,
                label_budget=budget,
            )


def trained_on(
    planned: Schedule, taught: Sequence[Trajectory], settings: ProtocolSettings, source: str
) -> Schedule:
    """Return the same tests, of models that learn from all of `taught` but the tested tasks."""
    if settings.labels or settings.split != "task":
        raise InputError(
            "training_labels: needs folds by task. Leave out protocol.labels and protocol.split."
        )
    groups, rounds = task_groups([*taught, *planned.tested]), []
    for own in planned.rounds:
        tested = {groups[log.task_id] for log in own.tested}
        training = [
            log
            for log in taught
            if groups[log.task_id] not in tested and not _in(log, settings.never_trained)
        ]
        if (tasks := task_count(training)) < 2:
            raise InputError(
                f"{source}: training_labels needs two tasks that are not tested on, and has {tasks} "
                f"({own.title.lower()}). Label logs of other tasks."
            )
        rounds.append(replace(own, training=training))
    return Schedule(rounds)


def held_apart(logs: Sequence[Trajectory], tested: Sequence[Trajectory], seeds: Sequence[int]) -> Schedule:
    """Plan one round for each seed, on all of `logs`. They must hold no task of `tested`."""
    return Schedule(
        [Round(f"seed-{seed}", f"Seed {seed}", list(logs), list(tested), seed, seed) for seed in seeds]
    )


def with_examples(planned: Schedule, logs: Sequence[Trajectory], source: str) -> Schedule:
    """Return the same tests, of models that learn from each log as `logs` has it, if that has it at all."""
    by_id, rounds = {log.id: log for log in logs}, []
    for own in planned.rounds:
        training = [by_id[log.id] for log in own.training if log.id in by_id]
        if own.training and (tasks := task_count([log for log in training if log.label])) < 2:
            raise InputError(
                f"{source}: training needs examples of two tasks that are not tested on, and has {tasks} "
                f"({own.title.lower()}). Keep more examples."
            )
        rounds.append(replace(own, training=training))
    return Schedule(rounds)


def schedule(
    corpus: Corpus, logs: Sequence[Trajectory], settings: ProtocolSettings, started: bool = False
) -> Schedule:
    """Plan a protocol's rounds. `started` means that training starts from an adapter."""
    _require_subsets(corpus.source, logs, settings)
    if settings.labels:
        planned = list(_learning_curve(corpus.source, logs, settings, started))
    elif settings.split == "system":
        planned = list(_transfer(corpus.source, logs, settings))
    else:
        planned = _cross_validation(corpus, logs, settings)
    rounds = []
    for own in planned:
        training = [log for log in own.training if not _in(log, settings.never_trained)]
        tasks = task_count([log for log in training if log.label])
        if tasks < 2 and not (started and own.label_budget == 0):
            cure = "Raise protocol.labels" if settings.labels else "Add logs of other tasks"
            raise InputError(
                f"{corpus.source}: training needs two tasks that are not tested on, and has "
                f"{tasks} ({own.title.lower()}). {cure}."
            )
        rounds.append(replace(own, training=training))
    return Schedule(rounds)
