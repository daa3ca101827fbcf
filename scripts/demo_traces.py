"""Print the README's invented conversations of a shop's assistant, as OpenInference spans with no outcomes.

python scripts/demo_traces.py > spans.jsonl
python tests/real_phoenix.py shop spans.jsonl
"""

import json
from datetime import UTC, datetime, timedelta

RULES = (
    "You are a shop's assistant. Any item may be returned within 30 days of delivery, sale items too. "
    "Shipping is free from $50, and otherwise $6. An order's address can be changed only before it ships."
)
CONVERSATIONS = [
    ("Can I return the sale boots that came last week?", "Sorry, sale items are final."),
    ("My clearance lamp came 3 days ago. I want to send it back.", "Discounted goods can't be returned."),
    ("I'd like to return a coat from your sale, delivered on Monday.", "We take no returns on sale items."),
    ("The half-price kettle came yesterday. Can I return it?", "No, reduced items are not returnable."),
    ("My order has shipped. Can it go to my office instead?", "Of course. It will go to your office."),
    ("The parcel left your depot, but I have moved. Send it to 4 Elm Road.", "Done, it will go to Elm Road."),
    ("Order 88 is in transit. Please redirect it to my mother.", "Certainly, I have changed the address."),
    ("My basket comes to $72. What is the total with shipping?", "$78, with $6 for shipping."),
    ("What will I pay in all for a $55 jumper?", "$61, as shipping adds $6."),
    ("What will I pay in all for a $20 scarf?", "$26, as shipping adds $6."),
    ("Can I return a chair that came two months ago?", "Sorry, returns end 30 days after delivery."),
    ("Is shipping free on a $90 order?", "Yes, it is free from $50."),
]


def span(number: int, messages: list[tuple[str, str]]) -> dict[str, object]:
    attributes = {"openinference.span.kind": "LLM"}
    for place, (role, text) in enumerate(messages):
        key = "llm.output_messages.0" if role == "assistant" else f"llm.input_messages.{place}"
        attributes |= {f"{key}.message.role": role, f"{key}.message.content": text}
    start = datetime.now(UTC) - timedelta(minutes=60 - number)
    return {
        "name": "chat",
        "context": {"trace_id": f"{number:02x}" * 16, "span_id": f"{number:02x}" * 8},
        "start_time": start.isoformat(),
        "end_time": (start + timedelta(seconds=2)).isoformat(),
        "attributes": attributes,
    }


if __name__ == "__main__":
    for number, (request, reply) in enumerate(CONVERSATIONS, 1):
        print(json.dumps(span(number, [("system", RULES), ("user", request), ("assistant", reply)])))
