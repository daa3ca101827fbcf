"""The page says what the terminal and JSON say, in a real browser. All runs are made up."""

import pytest
from pages import export, listed, place, press, texts
from playwright.sync_api import expect
from support import ROOT, whowhen

INPUTS = ROOT / "tests" / "reports" / "inputs"


def command(name, *flags):
    (path,) = INPUTS.glob(f"{name}.jsonl*")
    return whowhen("patterns", path, "--model", "evidence", "--by", "release", *flags)


@pytest.fixture
def opened(tab, tmp_path):
    def open_page(name):
        rows = command(name, "--json", "--html", tmp_path / "page.html").rows()
        tab.goto((tmp_path / "page.html").as_uri())
        expect(tab.locator("#overview-title")).to_be_visible()
        return rows

    return open_page


@pytest.mark.parametrize(
    ("name", "said", "not_said"),
    [
        ("rise", "112 of 300 runs failed", "too few"),
        ("failedonly", "counts and not rates", "rose"),
        pytest.param("one", "Nothing was compared", "beyond noise", marks=pytest.mark.slow),
        pytest.param("nokey", "100 of 300 runs have no release", "rose", marks=pytest.mark.slow),
        pytest.param("still", "too few to tell", "no longer", marks=pytest.mark.slow),
    ],
)
def test_the_page_has_the_terminals_patterns_verdicts_and_caveats(tab, opened, name, said, not_said):
    rows = opened(name)
    summary, terminal, page = rows[0]["summary"], command(name).ok().out, tab.inner_text("#overview")
    sentences = [said, "by release", summary["headline"], summary["verdict"], *summary["caveats"]]
    sentences += [row[field] for row in rows for field in ("description", "verdict") if row[field]]
    for sentence in sentences:
        assert sentence in terminal and sentence in page
    assert not_said not in terminal + page
    assert ("%" in "".join(texts(tab, ".rate"))) == summary["rated"]


@pytest.mark.slow
def test_a_rises_examples_are_from_where_it_rose_and_a_rates_row_lists_its_runs(tab, opened):
    (risen,) = [row for row in opened("rise") if row["changed"]]
    assert [example["value"] for example in risen["examples"]] == ["1.10"] * 3
    shown = texts(tab, ".pattern:first-child .example-id")
    assert [text.split(" · ")[0] for text in shown] == [f"{own['id']} in 1.10" for own in risen["examples"]]
    tab.click(".pattern:first-child .rate:has(bdi[title='1.9'])")
    tab.reload()
    expect(tab.locator("#heading")).to_contain_text("release 1.9")
    assert len(listed(tab)) == 7 and set(listed(tab)) < set(risen["runs"])
    assert {text.split(" · ")[0] for text in texts(tab, ".run-task")} == {"1.9"}
    press(tab, "p")
    tab.click("#comparison .rate:has(bdi[title='1.10'])")
    assert len(listed(tab)) == 68


def leave_box(tab):
    tab.evaluate("document.activeElement.blur()")


@pytest.mark.slow
def test_a_rise_stays_and_is_out_of_date_when_marks_move_its_runs(tab, opened):
    verdict = opened("small")[0]["summary"]["verdict"]
    assert "1 pattern changed" in verdict
    tab.click(".pattern:first-child h3 button")
    for _ in range(10):
        press(tab, "a")
        tab.select_option("#kind", "tool_failure")
        leave_box(tab)
        press(tab, "J")
    press(tab, "p")
    expect(tab.locator("#comparison")).to_contain_text(verdict)
    expect(tab.locator("#comparison")).to_contain_text("moved 10 runs, so this comparison is out of date")


def test_a_label_that_names_only_an_agent_opens_that_agents_step(tab, opened):
    (row,) = [row for row in opened("odd") if row["agent"] == "Planner"]
    example = row["examples"][0]
    card = tab.locator(".pattern", has_text=row["description"])
    expect(card.locator(".example-id").first).to_contain_text(f"step {example['step']} · Planner")
    card.locator(".example").first.click()
    assert place(tab) == (example["id"], example["step"])


@pytest.mark.slow
def test_marks_give_the_patterns_that_the_terminal_gives_with_their_export(tab, opened, tmp_path):
    opened("small")
    tab.click("#blamed .tally")
    for step in [0, 1, 2, 3, 4] * 4:
        press(tab, "g", *"j" * step, "m")
        leave_box(tab)
        press(tab, "J")
    labels = export(tab, tmp_path / "labels.jsonl")
    press(tab, "p")
    rows = command("small", "--json", "--labels", labels).rows()
    sizes = [int(size.split()[1]) for size in texts(tab, ".size")]
    on_page = sorted(zip(texts(tab, ".pattern h3"), sizes, strict=True))
    assert len(rows) > 4 and on_page == sorted((row["description"], len(row["runs"])) for row in rows)
