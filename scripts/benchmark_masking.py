"""Measure masking: what it finds in written cases, what it masks in DATA, and how its time grows.

python scripts/benchmark_masking.py who-and-when tau-retail --cases eval/masking/b.jsonl
"""

import argparse
import json
import random
import time
from collections import Counter
from pathlib import Path

from whowhen import Step, Trajectory, read_logs
from whowhen.masking.patterns import secrets_in
from whowhen.masking.runs import MaskedRun, Masking
from whowhen.models.forgeries import defused

MASKING = Masking.of(["emails", "phones"])
PIECE = 6  # a secret is missed if this many of its characters in a row are left
# Each is repeated, with a new number for `{}`.
SLOW_PIECES = [
    *["a", "1", " ", "\n", "\\", "sk-", "eyJ", "AKIA", "xoxb-1-", "glpat-", "token=", "password='"],
    *["bearer ", "a@", "a.", "://a:", "curl -u ", "+1 ", "-----BEGIN PRIVATE KEY-----", "[ ", "[\u200b"],
    *["token=abcdefg{} ", "the password ", "key,pin\n", "Cookie: a=", "mysql ", "-----END PRIVATE KEY-----"],
    *['\\"', "(a) values "],
]


def is_hidden(secret: str, text: str, masked: str) -> bool:
    """Pieces that the text also has outside the secret don't count."""
    rest, size = text.replace(secret, " "), min(PIECE, len(secret))
    pieces = {secret[start : start + size] for start in range(len(secret) - size + 1)}
    return masked != text and not any(piece in masked and piece not in rest for piece in pieces)


def measure_cases(path: Path, listing: bool) -> None:
    """Each row has a `text`, and the `secret` in it or null."""
    counts = Counter[str]()
    for row in map(json.loads, path.read_text("utf-8").splitlines()):
        text, secret = row["text"], row["secret"]
        masked = Masking().text(text)
        if secret:
            result = "hidden" if is_hidden(secret, text, masked) else "missed"
        else:
            result = "kept" if masked == text else "masked"
        counts[result] += 1
        if listing and result in ("missed", "masked"):
            print(f"  {result}: {masked!r}, with the secret {secret!r}")
    print(
        f"{path}: hid {counts['hidden']} of {counts['hidden'] + counts['missed']} secrets, "
        f"and masked {counts['masked']} of {counts['masked'] + counts['kept']} harmless texts"
    )


def measure_data(data: str, most: int, listing: bool) -> None:
    logs = read_logs(data)
    logs = random.Random(0).sample(logs, min(most, len(logs)))
    counts = [MaskedRun(log, Masking()).counts.total() for log in logs]
    texts = [text for log in logs for text in (log.task, *(step.content for step in log.steps))]
    print(
        f"{data}: masked {sum(counts)} values in {sum(map(bool, counts))} of {len(logs)} runs, "
        f"which have {sum(map(len, texts)):,} characters"
    )
    if listing:
        places = {
            text[a:b]: text[max(0, a - 50) : b + 15] for text in set(texts) for a, b in secrets_in(text)
        }
        for value, place in places.items():
            print(f"  {value[:60]!r} in {place[:160]!r}")


def seconds(piece: str, characters: int) -> float:
    text = "".join(piece.format(number) for number in range(characters // len(piece)))[:characters]
    start = time.process_time()
    MaskedRun(Trajectory(id="", task_id="", task="", steps=(Step("", text),)), MASKING)
    defused(text)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", metavar="DATA")
    parser.add_argument("--cases", type=Path, action="append", default=[], help="a file of written cases")
    parser.add_argument("--runs", type=int, default=200, help="draw at most this many runs of each DATA")
    parser.add_argument("--list", action="store_true", help="print each mistake, and each value in DATA")
    parser.add_argument("--growth", action="store_true", help="time text that is made to slow masking")
    arguments = parser.parse_args()
    for path in arguments.cases:
        measure_cases(path, arguments.list)
    for data in arguments.data:
        measure_data(data, arguments.runs, arguments.list)
    if arguments.growth:
        seconds("a", 100)  # imports the patterns
        for piece in SLOW_PIECES:
            small, large = seconds(piece, 5_000), seconds(piece, 50_000)
            print(
                f"{piece!r}: {20 * large:.2f} s a megabyte, {large / small:.1f} times that of a tenth",
                flush=True,
            )


if __name__ == "__main__":
    main()
