"""Other people's figures on Who&When, as cited. None was measured here."""

# System, model, agent / step accuracy on Algorithm-Generated and on Hand-Crafted, arXiv id.
# All are without the correct answer.
PUBLISHED = [
    ("all-at-once", "GPT-4o, prompted", "51.12 / 13.53", "53.44 / 3.51", "2505.00212"),
    ("step-by-step", "GPT-4o, prompted", "26.02 / 15.31", "32.75 / 8.77", "2505.00212"),
    ("binary search", "GPT-4o, prompted", "30.11 / 16.59", "36.21 / 6.90", "2505.00212"),
    ("AgenTracer", "Qwen3-8B, GRPO", "63.73 / 37.30", "63.82 / 20.68", "2509.03312"),
    ("ReCast", "frozen 0.8B and a head", "- / 38.17", "- / 30.46", "2610.11334"),
    ("ReCast", "frozen 27B and a head", "- / 45.43", "- / 33.33", "2610.11334"),
    ("CHIEF", "DeepSeek-V3.2, prompted", "68.80 / 45.60", "72.41 / 29.31", "2602.23701"),
    ("AIG", "Opus-5, prompted", "71.20 / 55.20", "63.79 / 29.31", "2608.24361"),
]

CAVEAT = (
    "Cited, not measured here: agent / step accuracy on all logs, without the correct answer. Most are "
    "zero-shot or trained on other data, while a cross-validated model has seen logs of the same agent "
    "systems, so the two are not like for like."
)
