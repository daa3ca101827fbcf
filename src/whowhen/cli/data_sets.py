"""The command that lists the named data sets."""

import json
from dataclasses import asdict

from whowhen.cli.arguments import Json
from whowhen.data.catalogue import FACTS
from whowhen.reports.markup import markdown


def datasets(as_json: Json = False) -> None:
    """List the data sets that DATA can name. Reads none of them."""
    if as_json:
        print("\n".join(json.dumps(asdict(facts)) for facts in FACTS.values()))
        return
    rows = [
        [
            facts.name,
            facts.source,
            facts.licence or "none stated",
            facts.revision[:7] if facts.revision else "no",
            facts.labels,
            f"{facts.runs:,}",
            f"{facts.labelled:,}",
        ]
        for facts in FACTS.values()
    ]
    print(markdown(["Name", "Source", "Licence", "Download", "Labels"], ["Runs", "Labelled"], rows))
