"""What masking finds in DATA, and how its time grows on text that is made to slow it.

python scripts/benchmark_masking.py who-and-when tau-retail
"""

import sys
import time
from collections import Counter

from whowhen import Step, Trajectory, read_logs
from whowhen.masking.runs import MaskedRun, Masking
from whowhen.models.forgeries import defused

MASKING = Masking.of(["emails", "phones"])
# Each is repeated, with a new number for `{}`.
PIECES = [
    *(
        "a",
        "1",
        " ",
        "\n",
        "\\",
        "sk-",
        "eyJ",
        "AKIA",
        "xoxb-1-",
        "glpat-",
        "token=",
        "password='",
        "bearer ",
    ),
    *(
        "a@",
        "a.",
        "://a:",
        "curl -u ",
        "+1 ",
        "-----BEGIN PRIVATE KEY-----",
        "[ ",
        "[\u200b",
        "token=abcdefg{} ",
    ),
]


def seconds(piece: str, characters: int) -> float:
    text = "".join(piece.format(number) for number in range(characters // len(piece)))[:characters]
    start = time.process_time()
    MaskedRun(Trajectory(id="", task_id="", task="", steps=(Step("", text),)), MASKING)
    defused(text)
    return time.process_time() - start


def main() -> None:
    for data in sys.argv[1:]:
        counts = [MaskedRun(log, MASKING).counts for log in read_logs(data)]
        runs = Counter(kind for own in counts for kind in own)
        print(f"{data}: {len(counts)} runs; values {dict(sum(counts, Counter()))}; in runs {dict(runs)}")
    seconds("a", 100)  # imports the patterns
    for piece in PIECES:
        small, large = seconds(piece, 100_000), seconds(piece, 1_000_000)
        print(f"{piece!r}: {large:.2f} s a megabyte, {large / small:.1f} times that of a tenth", flush=True)


if __name__ == "__main__":
    main()
