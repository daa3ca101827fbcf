"""Write tests/stored/v2 with the release that defines format version 2. Never run it with later code.

git worktree add ../v2 bcc68f4; PYTHONPATH=../v2/src:../v2/tests python tests/stored/write_v2.py NEW_FOLDER

The adapters stand on v1/tiny-base, which the tests copy in beside them.
"""

import os
import shutil
import sys
from pathlib import Path

import yaml
from support import STRATEGIES, marked_records, whowhen, write_rows

BASE = "tiny-base"
V1 = Path(__file__).resolve().parent / "v1"
ADAPTERS = ("signals", "specialist", "plain", "generator")
TEACHER = "def longest(excerpt):\n    return [len(step.content) for step in excerpt.steps]\n"


def write_recipes():
    tiny = yaml.safe_load((V1 / "classifier.yaml").read_text())
    signals = tiny | {"head": tiny["head"] | {"signals": True, "signal_penalties": [100]}}
    recipes = {
        "signals": signals,
        "specialist": signals | {"training": {"num_train_epochs": 0}},
        "plain": tiny | {"head": tiny["head"] | {"learning_rate": 0.001, "context_size": 2}},
        "generator": tiny | {"kind": "generator", "training": {"learning_rate": 0.02}},
        "fp32": {"dtype": "float32"},
    }
    for name, settings in recipes.items():
        Path(f"{name}.yaml").write_text(yaml.safe_dump(settings))


def of_system(name, rows):
    for row in rows:
        row["history"] = [{"name": name + own["name"], "content": own["content"]} for own in row["history"]]
        row |= {"id": f"{name}-{row['id']}", "subset": name, "mistake_agent": None}
    return rows


def write_logs():
    rows = marked_records(14)
    north, south, west = (of_system(name, rows[at : at + 8]) for name, at in (("n", 0), ("s", 8), ("w", 16)))
    write_rows(Path("logs.jsonl"), north + south)
    write_rows(Path("west.jsonl"), west)
    new = of_system("n", rows[24:25]) + of_system("w", rows[26:27]) + of_system("e", rows[27:28])
    write_rows(Path("new.jsonl"), new)
    bare = [{key: row[key] for key in ("id", "question", "history")} for row in new]
    for folder in ("taught", "page"):
        Path(folder).mkdir()
        write_rows(Path(folder, "runs.jsonl"), bare)


def command(words):
    return whowhen(*words.split()).ok()


def main():
    shutil.copytree(V1 / BASE, BASE)
    write_recipes()
    write_logs()
    Path("teacher.py").write_text(TEACHER)
    command("label taught --teacher py:teacher:longest --out taught/teacher.labels.jsonl")
    Path("teacher.py").unlink()
    command("show page/runs.jsonl --html page/runs.html")
    command("prepare west.jsonl --recipe signals.yaml --out prepared")
    for name in ("signals", "plain", "generator"):
        command(f"train {name}.yaml --data logs.jsonl --out {name}")
    command("train specialist.yaml --data west.jsonl --from signals --out specialist")
    command("run signals.yaml --data logs.jsonl --out run protocol.strategies=[all_at_once,step_by_step]")
    shutil.rmtree("run/folds")
    for path in Path().rglob("curves.png"):
        path.unlink()
    for path in Path().rglob("*.json"):  # before `eval`, which stores a hash of the adapter's files
        path.write_bytes(path.read_bytes().replace(bytes(Path(BASE).resolve()), BASE.encode()))
    command("eval --model signals --data new.jsonl --hardware fp32.yaml --out eval")
    commands = [
        "show taught --json",
        "show prepared --json",
        "score run --data logs.jsonl --json",
        "score eval --data new.jsonl --json",
        *(
            f"attribute new.jsonl --model {name} --strategy {strategy} --hardware fp32.yaml --json"
            for name in ADAPTERS
            for strategy in STRATEGIES
        ),
    ]
    write_rows(Path("printed.jsonl"), [{"command": own, "rows": command(own).rows()} for own in commands])
    shutil.rmtree(BASE)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    main()
