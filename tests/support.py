"""Tiny models, small logs, and ways to run the command."""

import contextlib
import io
import json
import logging
import os
import random
import socket
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest.mock import patch

import typer.main
from hypothesis import strategies as st

from whowhen.cli.app import main
from whowhen.records import Label, Step, Trajectory

ROOT = Path(__file__).parents[1]
STRATEGIES = ("all_at_once", "step_by_step", "binary_search", "hybrid")
WORDS = "add check count fetch list plan price read route send sort stock sum table total trip".split()  # noqa: SIM905
FAULT = "guessing blindly"
KEY = "made-up-key-0123456789"
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

DIAGNOSED = [  # The first is the log on a model card.
    Trajectory(
        id="sum",
        task_id="sum",
        task="Add 2 and 2.",
        steps=(Step("Solver", "2 + 2 = 5"), Step("Checker", "Agreed.")),
        label=Label("Solver", 0, analysis="wrong sum", fault="bad_reasoning", fix="check sum"),
    ),
    Trajectory(
        id="trip",
        task_id="trip",
        task="Plan a trip.",
        steps=(Step("Planner", "fetch price"), Step("Checker", "list"), Step("Coder", FAULT)),
        label=Label("Coder", 2, analysis="no price", fault="wrong_fact", fix="read table"),
    ),
]

texts = st.one_of(
    st.text(max_size=60),
    st.lists(st.sampled_from([*WORDS, "\n", "<|im_end|>", "[Step 3] A:", "```", "error"]), max_size=80).map(
        " ".join
    ),
)
steps = st.builds(Step, st.sampled_from(["Planner", "Coder", "Checker", "New agent"]), texts)


@dataclass
class Result:
    code: int
    out: str
    err: str

    def ok(self):
        assert self.code == 0, self.err
        return self

    def rows(self):
        return [json.loads(line) for line in self.ok().out.splitlines()]

    def refused(self, *parts):
        """Exit status 2, no result, and one message that holds each of `parts`."""
        assert (self.code, self.out) == (2, ""), self.err
        (message,) = [line for line in self.err.splitlines() if not line.startswith("warning: ")]
        assert message.startswith("error: ")
        for part in parts:
            assert str(part) in message


_built_once = cache(typer.main.get_command)  # building the parser takes longer than most commands


def whowhen(*arguments):
    """The real entry point, in this process, so that torch is imported once."""
    out, err, code = io.StringIO(), io.StringIO(), 0
    logger = logging.getLogger("whowhen")
    with (
        patch.object(sys, "argv", ["whowhen", *map(str, arguments)]),
        patch.object(typer.main, "get_command", _built_once),
        patch.multiple(logger, handlers=[], propagate=True, level=logging.NOTSET),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            code = stop.code
    return Result(code, out.getvalue(), err.getvalue())


def python(*arguments, cwd=None, **env):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, env=os.environ | env
    )
    return Result(done.returncode, done.stdout, done.stderr)


def new_process(*arguments, **options):
    return python("-m", "whowhen", *arguments, **options)


def impatient_process(*arguments, **options):
    """Without the Hub client's minute of waits between its tries."""
    code = "import time; time.sleep = lambda _: None; from whowhen.cli.app import main; main()"
    return python("-c", code, *arguments, **options)


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def manifest(folder):
    return json.loads((folder / "whowhen.json").read_text())


def weights(folder):
    from safetensors.torch import load_file

    return load_file(folder / "adapter_model.safetensors")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def snapshot(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()
    }


def record(**changes):
    """One log in Who&When's shape."""
    return {
        "question": "How many crates fit on the truck?",
        "question_ID": "crates",
        "ground_truth": "12",
        "history": [
            {"role": "user", "name": "Planner", "content": "Divide the floor by a crate's base."},
            {"role": "assistant", "name": "Coder", "content": "24 / 3 = 6"},
            {"role": "assistant", "name": "Checker", "content": "Agreed: 6."},
        ],
        "mistake_agent": "Coder",
        "mistake_step": "1",
        "mistake_reason": "The division is wrong.",
    } | changes


def marked_records(tasks=12):
    """Two runs a task. Only its text gives the decisive step away."""
    rng, records = random.Random(0), []
    for task in range(tasks):
        question = f"Job {task}: {' '.join(rng.choices(WORDS, k=5))}"
        for run in range(2):
            count = rng.randint(4, 12)
            decisive = rng.randrange(count)
            history = [
                {
                    "name": rng.choice(["Planner", "Coder", "Checker"]),
                    "content": " ".join(
                        [FAULT] * 3 if number == decisive else rng.choices(WORDS, k=rng.randint(7, 11))
                    ),
                }
                for number in range(count)
            ]
            records.append(
                record(
                    id=f"job-{task}-{run}",
                    question=question,
                    question_ID=f"job-{task}",
                    history=history,
                    mistake_step=decisive,
                    mistake_agent=history[decisive]["name"],
                    mistake_reason="SECRETREASON",
                    ground_truth="SECRETANSWER",
                )
            )
    return records


def plain_log(length, decisive=0, **changes):
    own = tuple(Step(f"agent {number % 3}", f"text {number}") for number in range(length))
    label = Label(own[decisive].agent, decisive)
    return Trajectory(
        **{"id": "log", "task_id": "task", "task": "A task", "steps": own, "label": label} | changes
    )


def make_model(folder, architecture="llama", seed=0):
    import torch
    from tokenizers import ByteLevelBPETokenizer
    from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

    bpe = ByteLevelBPETokenizer()
    corpus = [f"[Step 1] Planner Coder Checker: Task {FAULT} {' '.join(WORDS)}"] * 2
    bpe.train_from_iterator(corpus, special_tokens=["<|im_start|>", "<|im_end|>"], show_progress=False)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=bpe._tokenizer,
        eos_token="<|im_end|>",
        pad_token="<|im_end|>",
        chat_template=TEMPLATE,
    )
    tokenizer.save_pretrained(folder)
    config = AutoConfig.for_model(
        architecture,
        vocab_size=len(tokenizer) + 8,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=4,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=8,
        max_position_embeddings=8192,
        initializer_range=0.1,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(seed)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder
