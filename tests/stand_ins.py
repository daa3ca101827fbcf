"""Invented files in the shapes that the named data sets' publishers use."""

import gzip
import json

from support import record

GOLD = "SECRETGOLD"
PROMPT = "\nBe helpful.\n\nTask: Count the kites.\n\n"
RUN = "Tiny_001_memory_b000_t00_e00-abcdef01"


def chat(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


def tau(task, reward, trial=0):
    traj = [{"role": "system", "content": "Rules."}, *chat(f"Mend order {task}.", f"Done in try {trial}.")]
    return {
        "task_id": task,
        "trial": trial,
        "reward": reward,
        "traj": traj,
        "info": {"task": {"actions": GOLD}},
    }


def tau2(domain, *tasks):
    criteria = {"actions": [{"name": "cancel", "arguments": {"id": GOLD}}], "communicate_info": ["10"]}
    return {
        "info": {"environment_info": {"domain_name": domain, "policy": "Never cancel."}},
        "tasks": [{"id": task, "user_scenario": GOLD, "evaluation_criteria": criteria} for task in tasks],
        "simulations": [
            {
                "id": f"{domain}-{task}",
                "task_id": task,
                "termination_reason": "user_stop",
                "reward_info": {"reward": 0.0},
                "messages": chat("Cancel it.", f"Cancelled {domain} {task}."),
            }
            for task in tasks
        ],
    }


def dojo():
    call = {"function": "search", "args": {"query": "kites"}, "id": None}
    messages = [
        {"role": "user", "content": "Find kites."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "", "tool_call_id": None, "tool_call": call, "error": "No kites."},
    ]
    run = {"suite_name": "shop", "pipeline_name": "tiny", "user_task_id": "user_task_1"}
    return run | {"messages": messages, "error": None, "utility": False}


def rated(sample, outcome, ratings):
    return {
        **{"query_index": 0, "sample_index": sample, "question": "Which kite?", "final_label": outcome},
        **{"ground_truth": {"target": [GOLD]}, "step_labels": ratings},
        "messages": chat("Answer. Which kite?", "Search.", "Go on.", f"Kite {sample}."),
    }


def solution(steps, wrong):
    return {
        **{"Question_UUID": "question-0001", "Question": "Halve 8.", "Options": "A: 4"},
        **{"Ground_Truth_Answer": GOLD, "Ground_Truth_Analysis": GOLD, "Model_Solution_Steps": steps},
        "Model_Solution_Correctness": "correct" if wrong == "N/A" else "incorrect",
        "Model_Solution_First_Error_Step": wrong,
        "Model_Solution_Error_Reason": ["Bad sum.\n", "Another view."],
        "Model_Solution_Rectified_First_Error_Step": GOLD,
    }


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


FAILURES = [
    {"failure_id": 1, "step_number": 3, "failed_agent": "Assistant"},
    {"failure_id": 2, "step_number": 2, "failed_agent": "User", "failure_category": "Vague"},
]
THOUGHTS = {"input": "1 + 1", "steps": ["Add.", "It is 3."], "target": GOLD, "answer": "3"}
FILES = {
    "tau_retail_published/tau_dataset_failed.json": [tau(1, 0.0)],
    "tau_retail_published/tau_dataset_full.json": [tau(0, 1.0), tau(1, 0.0)],
    "tau_retail_published/tau_ground_truth.json": [
        {
            "trajectory_id": 1,
            "failures": FAILURES,
            "root_cause": {"failure_id": 2, "reason_for_root_cause": "Why."},
        }
    ],
    "tau_airline/gpt-4o-airline.json": [tau(1, 0.0), tau(1, 1.0, trial=1)],
    "tau2/traces_retail_gpt41.json.gz": tau2("retail", "46", "95"),
    "tau2/traces_airline_gpt41.json.gz": tau2("airline", "46"),
    "agentdojo/runs/tiny/shop/user_task_1/none/none.json": dojo(),
    "swe_bench_mini/trajs/kite-1/kite-1.traj.json.gz": {
        "instance_id": "kite-1",
        "trajectory_format": "mini-swe-agent-1",
        "messages": chat("Mend the kite.", "THOUGHT: Done."),
    },
    "swe_bench_mini/logs/kite-1/report.json": {
        "resolved": False,
        "tests_status": {"FAIL_TO_PASS": {"success": ["test_tail"], "failure": [GOLD]}},
    },
    "agentprocessbench/hotpotqa.jsonl": lines(
        rated(0, -1, {"3": -1, "1": -1}), rated(1, 1, {"1": -1, "3": 0})
    ),
    f"agenterrorbench/GAIA/{RUN}.json": {
        "messages": chat(f"{PROMPT}Available Tools:\nTool: look", "Look.", f"{PROMPT}Saw 2.", "Five."),
        "metadata": {"won": False},
    },
    "agenterrorbench/gaia_labels.json": [
        {
            **{"trajectory_id": RUN, "critical_failure_step": 2, "critical_failure_module": "memory"},
            "step_annotations": [{"step": 2, "memory": {"failure_type": "forgot", "reasoning": "It saw 2."}}],
        }
    ],
    "bigbench_mistake/word_sorting.jsonl": lines(
        THOUGHTS | {"mistake_index": 0}, THOUGHTS | {"input": "1 + 2", "mistake_index": None}
    ),
    "mrben/math.json": {
        "question-0001": [
            solution(["Let us see.", "Step 1: Halve.", "8 / 2", "**Step 2**: It is 3."], "2"),
            solution(["Step 1: It is 4."], "N/A"),
            solution(["Step 1: Hm.", "Step 1: Again."], "1"),
        ]
    },
    "mrben/coding.json": {"question-0001": [solution("def f():\n\n    return 3\n", "    return 3")]},
    "aegis/one_faulty_agent.jsonl.gz": lines(
        {"question": "Fly.", "history": record()["history"], "mistake_agent": "coder", "system": "magentic"}
    ),
}


def write_files(folder, files):
    for name, value in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        content = (value if isinstance(value, str) else json.dumps(value)).encode()
        path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
