"""A plot of an adapter's training."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from whowhen.models.manifest import Manifest

CURVES_FILE = "curves.png"


def plot_curves(manifest: Manifest, folder: Path) -> None:
    stages = {
        "Supervised loss": (manifest.losses, manifest.validation_losses),
        "GRPO reward": ([step["total"] for step in manifest.rewards], manifest.validation_rewards),
    }
    if not (titles := [title for title, (values, _) in stages.items() if values]):
        return
    figure = Figure(figsize=(6 * len(titles), 4))
    for title, axes in zip(titles, figure.subplots(1, len(titles), squeeze=False)[0], strict=True):
        values, validation = stages[title]
        axes.plot(range(1, len(values) + 1), values, ".-", linewidth=0.8, label="training")
        if validation:
            axes.plot(list(validation), list(validation.values()), "o-", label="validation")
        axes.set(title=title, xlabel="Optimiser step")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend()
    figure.savefig(folder / CURVES_FILE, dpi=90)
