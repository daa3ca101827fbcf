"""A teacher's diagnosis of a run that already has a label. It adds text to that label, and never moves it.

Its row in a labels file has no `step` of its own, so nothing can take it for a label:

    {"id": ..., "by": "model:NAME", "diagnosis": {"step": 4, "analysis": ..., "fault": ..., "fix": ...}}
"""

from dataclasses import dataclass, replace
from typing import Any

from whowhen.logs.label_fields import labelling_model
from whowhen.logs.run_fields import Remarks, fields_of, first_text, step_number
from whowhen.records import Label, fault_kind


@dataclass(frozen=True)
class Diagnosis:
    """A diagnosis that missed the labelled step has no text. It is stored so as not to be paid for again."""

    by: str
    step: int | None  # the teacher's first choice
    analysis: str | None
    fault: str | None
    fix: str | None

    def explains(self, label: Label | None) -> bool:
        return bool(self.analysis and label and label.step == self.step)

    def added_to(self, label: Label) -> Label:
        """A model's earlier words give way. A person's fix stays, and so does a known kind of fault."""
        if label.by:
            fault, fix = self.fault or label.fault, self.fix or label.fix
        else:
            is_known = label.fault == "other" or fault_kind(label.fault) != "other"
            fault, fix = label.fault if is_known else self.fault or label.fault, label.fix or self.fix
        return replace(label, analysis=self.analysis, fault=fault, fix=fix, diagnosed_by=self.by)


def takes_diagnosis(label: Label) -> bool:
    """A person's own analysis is never replaced, and neither is an earlier diagnosis."""
    return not label.diagnosed_by and bool(label.by or not label.analysis)


def diagnosis_in(fields: dict[str, Any], place: str) -> Diagnosis | None:
    """Return the diagnosis that a labels file's row holds, or None for any other row."""
    if not isinstance(fields.get("diagnosis"), dict) or "step" in fields:
        return None
    if not (by := labelling_model(fields, place, Remarks())):
        return None
    own = fields_of(fields["diagnosis"], place, "a diagnosis")
    analysis, fault, fix = (first_text(own, key) or None for key in ("analysis", "fault", "fix"))
    return Diagnosis(by, step_number(own.get("step"), f"{place}, diagnosis.step"), analysis, fault, fix)
