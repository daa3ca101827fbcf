"""How many logs of each source an adapter flags as unfamiliar."""

import argparse
from pathlib import Path

import whowhen
from whowhen.data_prep.records import digest
from whowhen.progress import progress
from whowhen.report.tables import markdown

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sources", nargs="+")
parser.add_argument("--model", help="default: the released adapter")
parser.add_argument("--about", type=int, default=50, help="a larger source is thinned to about this many")


def main(arguments: argparse.Namespace) -> None:
    model, rows = whowhen.load_model(arguments.model), []
    for source in arguments.sources:
        logs = sorted(whowhen.read_logs(source), key=lambda log: digest(log.id))
        stride = max(1, len(logs) // arguments.about)
        flags = [model.attribute(log).unfamiliar for log in progress(source, logs[stride - 1 :: stride])]
        rows.append([Path(source).name, str(len(flags)), str(flags.count(True))])
    print(markdown(["Source"], ["Logs", "Unfamiliar"], rows))


if __name__ == "__main__":
    main(parser.parse_args())
