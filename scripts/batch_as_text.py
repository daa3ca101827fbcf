"""Have a chat model that reads files, and has no batch API, answer a batch of `whowhen label`.

python scripts/batch_as_text.py split REQUESTS FOLDER          writes FOLDER/01.txt, FOLDER/02.txt and so on
python scripts/batch_as_text.py join REQUESTS FOLDER REPLIES   turns FOLDER/*.answers.jsonl into --replies

A text file holds only prompts, each under a line `===== REQUEST NUMBER =====`. An answer is one line: the
JSON object that its prompt asks for, with the added key "request", which gives that number.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

MOST_CHARACTERS = 80_000


def lines_of(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").split("\n")


def numbered(requests: Path) -> dict[int, Any]:
    return dict(enumerate(map(json.loads, filter(None, lines_of(requests))), 1))


def split(requests: Path, folder: Path) -> None:
    """A prompt is never cut, so one that is over the limit has a longer file to itself."""
    texts: list[str] = []
    for number, request in (asked := numbered(requests)).items():
        (message,) = request["body"]["messages"]
        text = f"===== REQUEST {number} =====\n{message['content']}\n\n"
        if texts and len(texts[-1]) + len(text) <= MOST_CHARACTERS:
            texts[-1] += text
        else:
            texts.append(text)
    if folder.exists():
        sys.exit(f"{folder}: already exists, and its answers could be to other requests. Name a new folder.")
    folder.mkdir(parents=True)
    for number, text in enumerate(texts, 1):
        (folder / f"{number:02}.txt").write_text(text, encoding="utf-8")
    print(f"Wrote {len(asked)} requests to {len(texts)} files in {folder}.")


def join(requests: Path, folder: Path, out: Path) -> None:
    asked, replies = numbered(requests), dict[int, str]()
    for path in sorted(folder.glob("*.answers.jsonl")):
        for place, line in enumerate(lines_of(path), 1):
            if not line.strip():
                continue
            try:
                answer = json.loads(line)
                number = int(answer.pop("request"))
                custom_id = asked[number]["custom_id"]
            except (ValueError, LookupError, TypeError, AttributeError):
                sys.exit(
                    f'{path}, line {place}: needs one JSON object, with a "request" of 1 to {len(asked)}.'
                )
            if number in replies:
                sys.exit(f"{path}, line {place}: request {number} has an answer already. Keep one.")
            body = {"choices": [{"message": {"content": json.dumps(answer)}, "finish_reason": "stop"}]}
            replies[number] = json.dumps({"custom_id": custom_id, "response": {"body": body}})
    if out.exists():
        sys.exit(f"{out}: already exists, and nothing is overwritten. Name a new file.")
    out.write_text("".join(f"{reply}\n" for reply in replies.values()))
    missing = sorted(asked.keys() - replies.keys())
    print(f"Wrote {len(replies)} replies to {out}." + (f" No answer to: {missing}." if missing else ""))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["split", "join"])
    parser.add_argument("requests", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("replies", type=Path, nargs="?")
    given = parser.parse_args()
    if given.action == "split":
        split(given.requests, given.folder)
    elif given.replies:
        join(given.requests, given.folder, given.replies)
    else:
        parser.error("join needs REPLIES, the file to write")
