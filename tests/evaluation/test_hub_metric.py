from whowhen.evaluation.hub_metric import AttributionAccuracy


def test_the_metric_counts_exact_matches(tmp_path):
    predictions = [{"agent": "Coder", "step": step, "top3": [step, 1]} for step in (1, 11)]
    references = [{"agent": "Coder", "step": 1, "log": name, "task": name} for name in "ab"]
    figures = AttributionAccuracy(cache_dir=tmp_path).compute(predictions=predictions, references=references)
    assert (figures["agent_accuracy"], figures["step_accuracy"], figures["top3_accuracy"]) == (1, 0.5, 1)
