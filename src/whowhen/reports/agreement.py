"""A second set of labels, in Markdown."""

from whowhen.evaluation.figures import Agreement
from whowhen.reports.markup import interval_text, markdown, percent


def agreement_text(agreement: Agreement) -> str:
    steps, agents = (
        f"{count} of {agreement.n} {what} ({percent(count / agreement.n)}%)"
        for count, what in ((agreement.same_step, "steps"), (agreement.same_agent, "agents"))
    )
    rows = [
        [
            row.strategy,
            row.system,
            row.labels,
            interval_text(row.agent_accuracy, row.agent_interval),
            interval_text(row.step_accuracy, row.step_interval),
        ]
        for row in agreement.rows
    ]
    return (
        "## A second set of labels\n\n"
        f"The two sets agree on {steps} and {agents}. On those {agreement.n} logs:"
        f"\n\n{markdown(['Strategy', 'System', 'Labels'], ['Agent', 'Step'], rows)}"
    )
