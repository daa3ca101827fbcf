"""What a fused result says of itself, and its accuracy against the tokens paid."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from whowhen.evaluation.figures import Asking, Fusion
from whowhen.reports.markup import escaped, interval_text, markdown, one_line, percent

PLOT_FILE = "asking.png"


def fusion_conditions(fusion: Fusion) -> Iterator[str]:
    how = (
        "Each fold's weights were fitted on the others." if fusion.fold_weights else "The weights are fixed."
    )
    yield f"Our model, {escaped(fusion.own)}, is fused with the rankings of {escaped(fusion.judge)}. {how}"
    if fusion.ask_below is not None:
        yield (
            f"The judge was asked only where our best score was under {fusion.ask_below:g}, and its own row "
            "has no answer for the other logs."
        )
    if fusion.unranked_logs:
        yield f"{fusion.unranked_logs} other logs have no ranking, and are not in these figures."
    if count := fusion.estimated_tokens:
        yield f"{count} rankings have no count of tokens, so the size of our own prompt stands in for it."
    if fusion.note:
        yield escaped(fusion.note)


def _limit(point: Asking) -> str:
    return "always" if point.ask_below is None else f"{point.ask_below:g}" if point.ask_below else "never"


def asking_text(points: Sequence[Asking], measure: str) -> str:
    cells = [
        [
            own.subset,
            _limit(own),
            percent(own.asked),
            f"{own.judge_tokens:,.0f}",
            interval_text(own.step_accuracy, own.step_interval),
        ]
        for own in points
    ]
    table = markdown(["Logs"], ["Ask below", "Asked", "Paid", f"Step {measure}"], cells)
    return (
        f"\n## Step {measure} against the tokens paid\n\n{table}\n\nPaid is the judge's tokens for a log.\n"
    )


def plot_asking(points: Sequence[Asking], measure: str, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    subsets = list(dict.fromkeys(own.subset for own in points))
    with rc_context({"text.parse_math": False, "font.size": 8}):
        figure = Figure(figsize=(0.5 + 3.5 * len(subsets), 3), layout="constrained")
        (panels,) = figure.subplots(1, len(subsets), sharey=True, squeeze=False)
        for subset, axes in zip(subsets, panels, strict=True):
            own = [point for point in points if point.subset == subset]
            paid = [point.judge_tokens for point in own]
            low, high = ([100 * point.step_interval[end] for point in own] for end in (0, 1))
            axes.fill_between(paid, low, high, alpha=0.15)
            axes.plot(paid, [100 * point.step_accuracy for point in own], "o-")
            for place, point in enumerate(own):
                # Only the ends, and the points that have room, get their names.
                room = min(paid[place] - paid[place - 1], paid[-1] - paid[place])
                if place in (0, len(own) - 1) or room > paid[-1] / 12:
                    at = point.judge_tokens, 100 * point.step_accuracy
                    axes.annotate(_limit(point), at, (0, 6), textcoords="offset points", ha="center")
            axes.set(title=one_line(subset, 40), xlabel="Tokens paid for a log")
            axes.margins(x=0.08)
        panels[0].set_ylabel(f"Step {measure}, percent")
        figure.suptitle("By --ask-below, with 95% intervals")
        figure.savefig(path, dpi=90)
