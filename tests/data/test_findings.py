from support import whowhen, write_rows


def test_a_tool_with_nothing_to_return_is_not_reported_as_a_step_with_no_text(tmp_path):
    runs = [
        {
            "id": f"silent-{speaker}",
            "task": f"Notify the {speaker}.",
            "history": [{"name": "Clerk", "content": "notify()"}, {"name": speaker, "content": ""}],
            "mistake_step": 0,
        }
        for speaker in ("tool", "Checker")
    ]
    data = write_rows(tmp_path / "runs.jsonl", runs)
    done = whowhen("eval", "--model", "evidence", "--data", data, "--strategy", "all_at_once").ok()
    assert "a step with no text (silent-Checker)" in done.err
