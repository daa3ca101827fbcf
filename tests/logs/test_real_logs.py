import pytest
from support import whowhen

from whowhen import read_logs

REAL = {
    "ag2_autogen02": ([4], "user, assistant"),
    "anthropic": ([3], "user, assistant"),
    "autogen_agentchat": ([6], "user, github, calendar, timelog"),
    "langchain": ([7], "user, assistant"),
    "langfuse": ([15], "user, planner, classifier, analyst, reviewer, writer"),
    "langsmith": ([7], "user, assistant"),
    "openai_responses": ([9, 5, 5, 7, 7, 7], "user, assistant, Analytics Agent, system"),
    "openinference": ([10], "user, coordinator, math_specialist"),
}


def real_folder(real_data, name):
    if not (real_data / name).exists():
        pytest.skip(f"WHOWHEN_DATA has no {name}/")
    return real_data / name


@pytest.mark.parametrize("name", REAL)
def test_real_logs_give_the_steps_and_agents_that_a_reader_would_list(real_data, name):
    logs = read_logs(real_folder(real_data, f"logs/{name}"))
    speakers = dict.fromkeys(step.agent for log in logs for step in log.steps)
    assert ([len(log.steps) for log in logs], ", ".join(speakers)) == REAL[name]


def test_a_real_trace_without_text_is_refused(real_data):
    whowhen("show", real_folder(real_data, "logs/openai_agents")).refused("to_input_list()")


def test_real_chats_keep_their_labels(real_data, caplog):
    logs = read_logs(real_folder(real_data, "tau_retail"))
    labelled = [log for log in logs if log.label]
    assert (len(logs), len(labelled)) == (102, 28)
    assert {step.agent for log in logs for step in log.steps} == {"system", "user", "assistant"}
    assert "step 25 of 'tau-retail-80' is by 'user', not 'assistant'" in caplog.text
