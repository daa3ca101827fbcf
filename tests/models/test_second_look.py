import re

import pytest
from fake_server import completion, prompt_of, ranking
from support import plain_log, read_rows, whowhen, write_rows

from whowhen import Step, load_model, write_logs

LONG = plain_log(40, steps=tuple(Step("A", "word " * 200) for _ in range(40)))
FIRST = ranking((20, 0.4), (5, 0.3), (21, 0.1), (30, 0.05))
BUDGET = 5000


def answered(server, *replies, prompt_tokens=BUDGET):
    left = list(replies)
    server.reply = lambda _: left.pop(0)
    return load_model("openai:judge", prompt_tokens=prompt_tokens).attribute(LONG)


def test_the_first_suspects_and_their_surroundings_are_read_again_uncut(server):
    answer = answered(server, FIRST, ranking((6, 0.8), reason="Now it shows."))
    assert (answer.step, answer.reason, answer.tokens, answer.reply_tokens) == (6, "Now it shows.", 200, 20)
    lines = re.findall(r"^\[Step .*", prompt := prompt_of(server.requests[1]), re.MULTILINE)
    uncut = [number for number, line in enumerate(lines) if line.count("word") == 200]
    assert uncut == [*range(3, 8), *range(18, 24), 38, 39] and len(lines) == 40
    assert "these steps: 5, 20, 21." in prompt and answer.shortened


def test_the_first_answer_stands_if_the_second_is_of_no_use(server):
    answer = answered(server, FIRST, completion("Hard to say."))
    assert (answer.step, answer.tokens, answer.cause) == (20, 200, None)


@pytest.mark.parametrize(("reply", "prompt_tokens"), [(FIRST, 20_000), (ranking(), BUDGET)])
def test_a_whole_log_or_one_without_suspects_is_read_once(server, reply, prompt_tokens):
    assert answered(server, reply, prompt_tokens=prompt_tokens).tokens == 100


def test_it_takes_a_second_round_of_batch_files_and_counts_in_a_dry_run(tmp_path):
    write_logs([LONG], path := tmp_path / "long.jsonl")
    command = ["attribute", path, "--model", "openai:judge", "--prompt-tokens", BUDGET]
    tokens = re.search(r"ranked +\| +2 \| +([\d,]+)", whowhen(*command, "--dry-run").ok().out)[1]
    assert 1.8 * BUDGET < int(tokens.replace(",", "")) <= 2 * BUDGET
    for step, (_, body) in ((20, FIRST), (6, ranking((6, 0.8)))):
        whowhen(*command, "--batch", requests := tmp_path / f"requests{step}.jsonl").ok()
        (request,) = read_rows(requests)
        reply = {"custom_id": request["custom_id"], "response": {"body": body}}
        command += ["--replies", write_rows(tmp_path / f"replies{step}.jsonl", [reply])]
        assert whowhen(*command, "--json").rows()[0]["step"] == step
