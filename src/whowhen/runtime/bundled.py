"""Where the built-in recipes, their labels and the released adapter are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries them inside the package; a checkout has them at its top.
ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parents[1]

RECIPES = ROOT / "configs"
LABELS = ROOT / "eval" / "labels"
GENERAL = ROOT / "checkpoints" / "general"
