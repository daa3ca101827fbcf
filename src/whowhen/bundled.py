"""Where the built-in recipes and the released adapter are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries both inside the package; a checkout has them at its top.
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parents[1]

RECIPES = _ROOT / "configs"
RELEASED_ADAPTER = _ROOT / "checkpoints" / "classifier-cpu"
