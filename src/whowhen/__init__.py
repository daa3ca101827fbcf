"""Find which agent failed a multi-agent run, and at which step.

The names here are the whole public API. The modules beneath may change.
"""

from whowhen.api import Model, attribute, load_model, read_logs
from whowhen.errors import InputError
from whowhen.trajectory import Attribution, Label, Step, Trajectory

__all__ = [
    "Attribution",
    "InputError",
    "Label",
    "Model",
    "Step",
    "Trajectory",
    "attribute",
    "load_model",
    "read_logs",
]
