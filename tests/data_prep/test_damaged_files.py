import json
import random

import pytest
from made_logs import EXAMPLES

from whowhen import InputError, read_logs
from whowhen.data_prep.formats.runs import FORMATS


def damaged(value, rng):
    """A copy with one value somewhere in it removed, or swapped for one of another type."""
    copy, places = json.loads(json.dumps(value)), []
    pending = [copy]
    while pending:
        outer = pending.pop()
        for key in list(outer) if isinstance(outer, dict) else range(len(outer)):
            places.append((outer, key))
            if isinstance(outer[key], dict | list):
                pending.append(outer[key])
    for outer, key in sorted(
        rng.sample(places, 2), key=lambda place: -place[1] if isinstance(place[1], int) else 0
    ):
        if rng.random() < 0.3:
            del outer[key]
        else:
            other, name = rng.choice(places)
            junk = [
                None,
                True,
                -1,
                1e300,
                float("nan"),
                "",
                "x\ud83d",
                "[{",
                [],
                [None],
                [[]],
                {},
                {"": {}},
                [{}],
            ]
            moved = json.loads(json.dumps(other.get(name))) if isinstance(other, dict) else None
            outer[key] = rng.choice([*junk, moved, moved, moved])
    return copy


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_damaged_file_gives_a_sound_result_or_a_message(tmp_path, name):
    rng, path, documents = random.Random(name), tmp_path / "run.json", EXAMPLES[name][0]
    for attempt in range(120):
        text = "\n".join(map(json.dumps, damaged(documents, rng)))
        path.write_text(text[: rng.randint(0, len(text))] if attempt < 10 else text)
        try:
            logs = read_logs(path, format=rng.choice(FORMATS) if attempt % 4 == 0 else None)
        except InputError as error:
            assert str(path) in str(error) and "\n" not in str(error)
        else:
            assert logs and all(log.id and log.steps for log in logs)
            assert all(step.agent and step.content.encode() is not None for log in logs for step in log.steps)
