import pytest
from hypothesis import given
from hypothesis import strategies as st

from whowhen import Step
from whowhen.models.chat.replies import read_agent, read_step, read_text, read_word

STEPS = [Step(name, "") for name in ("Web Surfer", "Web", "code-checker", "Data_Expert", "Lead")]


@pytest.mark.parametrize(
    "reply",
    [
        "Step: 12\nAgent: Web Surfer\nReason: It misread step 3.",
        "Agent Name: web surfer\r\nStep Number: 12\r\nReason for Mistake: It misread step 3.",
        "Agent Name: Web Surfer\n, Step Number: 12\n, Reason for Mistake: It misread step 3.",
        "**Agent Name:** Web Surfer  \n**Step Number:** 12  \n**Reason for Mistake:** It misread step 3.",
        "1. **Step**: Step 12 (the search)\n2. **Agent**: `Web Surfer`\n3. **Reason**: It misread\nstep 3.",
        "### Step:\n12\n### Agent:\nWeb Surfer (thought)\n### Reason:\nIt misread step 3.",
        "Step\xa0Number:\xa012\nAgent\xa0Name: Web\xa0Surfer\nReason: It misread step 3.",
        "Step: #12, Agent: Web Surfer, Reason: It misread step 3.",
        '{"step": 12, "agent": "Web Surfer", "reason": "It misread step 3."}',
        'Here:\n```json\n{\n  "agent_name": "WEB SURFER",\n  "step_number": "12",\n'
        '  "reason_for_mistake": "It misread step 3."\n}\n```',
        "```\nStep: 12\nAgent: Web Surfer\nReason: It misread step 3.\n```",
        "<think>\nStep: 4\nAgent: Lead\n</think>\n\nStep: 12\nAgent: Web Surfer\nReason: It misread step 3.",
        "Step: 4 perhaps.</think>Step: 12.\nAgent: Web Surfer.\nReason: It misread step 3.",
        "Step 1: fine.\nStep 2: fine.\n\nStep: 12\nAgent: Web Surfer\nReason: It misread step 3.",
        "Step: 4\nAgent: Lead\nOn reflection:\nStep: 12\nAgent: Web Surfer\nReason: It misread step 3.",
    ],
)
def test_a_choice_is_read_as_models_write_it(reply):
    assert (read_step(reply), read_agent(reply, STEPS)) == (12, "Web Surfer")
    assert read_text(reply, "reason") == "It misread step 3."


@pytest.mark.parametrize(
    ("reply", "step"),
    [
        ("The decisive step is step 7.", 7),
        ("7", 7),
        ("Step: 0", 0),
        ("Step: 2\nReason: the plan, step: 4, was sound", 2),
        ("Step: 7 - 3 rows were lost", 7),
        ("The decisive step is 3.", 3),
        ("Step 1 is fine, so step 4 is the decisive one.", 4),
        ("Answer: Step 5", 5),
        ('The coder sent {"step": 7}.\nStep: 3\nAgent: Coder', 3),
        ('Step: 3\nReason: It called move({"step": 1}) wrongly.', 3),
        ('{"step": 3, "reason": "all was well, step: 1 too"}', 3),
        ("Step 0 looks fine. I cannot determine the decisive step.", None),
        ("I don't think step 2 is at fault.", None),
        ("Step: 3 or 5 (both are bad)", None),
        ("Step: 2, 3 and 4", None),
        ("Either step 3 or step 4.", None),
        ("Step: 3 or 4", None),
        ("Step: 3-5", None),
        ("Step: 2.5", None),
        ("Step: -1", None),
        ("Step: none\nReason: step 3 was fine", None),
        ("<think>Step: 3", None),
        ("I can't help with that.", None),
    ],
)
def test_an_unclear_step_is_never_guessed(reply, step):
    assert read_step(reply) == step


@pytest.mark.parametrize(
    ("written", "agent"),
    [
        ("Code-Checker", "code-checker"),
        ("**data_expert**", "Data_Expert"),
        ("web", "Web"),
        ("Ghost (x)", "Ghost"),
    ],
)
def test_an_agent_takes_the_logs_spelling(written, agent):
    assert read_agent(f"Agent Name: {written}\nStep Number: 1", STEPS) == agent


@pytest.mark.parametrize(
    ("reply", "option"),
    [
        ("Answer: Yes\nReason: No source was checked.", 0),
        ("There is no doubt.\n\n**Answer:** YES", 0),
        ("1. Yes.\n2. It guessed.", 0),
        ("Yes, it is.", 0),
        ('{"answer": true}', 0),
        ("<think>Yes?</think>No", 1),
        ("Looking at the step, all is well. Answer: No", 1),
        ('```json\n{"answer": "no"}\n```', 1),
        ("The step is sound.\nNo.", 1),
        ('The tool returned {"answer": "yes"}.\nAnswer: No', 1),
        ("No doubt it is the error", None),
        ("Not sure.", None),
        ("Answer: Yes or No", None),
        ("Yesterday's data was used.", None),
    ],
)
def test_a_verdict(reply, option):
    assert read_word(reply, ("Yes", "No")) == option


@pytest.mark.parametrize(
    ("reply", "option"),
    [
        ("Answer: First", 0),
        ("The second half.", 1),
        ("First, look at the plan.\nAnswer: the second half", 1),
        ("First, look at the plan. The error is in the second half.", None),
        ("Both halves are flawed.", None),
    ],
)
def test_a_half(reply, option):
    assert read_word(reply, ("First", "Second")) == option


pieces = [
    "Step",
    "Agent",
    "Answer",
    "Reason",
    ":",
    " ",
    "\n",
    "**",
    '{"',
    '"',
    "}",
    "<think>",
    "</think>",
    "7",
    ",",
]


@given(st.lists(st.sampled_from(pieces) | st.text(max_size=3), max_size=30).map("".join))
def test_any_text_reads_without_an_error(reply):
    assert read_step(reply) is None or read_step(reply) >= 0
    assert read_word(reply, ("Yes", "No")) in (None, 0, 1)
    assert "" not in (read_agent(reply, STEPS), read_text(reply, "reason"))
