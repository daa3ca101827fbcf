import json
import random
import re
import string
from dataclasses import replace

import pytest
from support import plain_log, python

from whowhen import Attribution, Evidence, InputError, Step, read_logs
from whowhen.masking.runs import MaskedRun, Masking

ALL = Masking.of(["emails", "phones"])


def made(rng, length, alphabet=string.ascii_letters + string.digits):
    return "".join(rng.choices(alphabet, k=length - 2)) + "7Q"


def keys(rng):
    """Made when the test runs, so that no scanner takes this file for a leak."""
    prefixes = {"sk-": 48, "sk-proj-": 150, "sk-ant-api03-": 95, "hf_": 34, "AIza": 35, "gsk_": 52}
    prefixes |= {"ghp_": 36, "github_pat_": 82, "glpat-": 20, "sk_live_": 99, "xoxb-12-34-": 24, "tvly-": 32}
    return [
        *(prefix + made(rng, length) for prefix, length in prefixes.items()),
        "AKIA" + made(rng, 16, string.ascii_uppercase),
        f"SG.{made(rng, 22)}.{made(rng, 43)}",
        f"eyJ{made(rng, 20)}.eyJ{made(rng, 40)}.{made(rng, 43)}",
        f"123456789:AA{made(rng, 33)}",
    ]


def run_of(*texts, masking=ALL, **changes):
    steps = tuple(Step("Coder", text) for text in texts)
    return MaskedRun(plain_log(1, steps=steps, **changes), masking)


def masked(*texts, **options):
    return [step.content for step in run_of(*texts, **options).log.steps]


@pytest.mark.parametrize("seed", range(5))
def test_a_key_goes_whole_and_its_surroundings_stay(seed):
    rng = random.Random(seed)
    for key in keys(rng):
        before = rng.choice(["", "use ", "a\\n", "?k=", "x%20", '["', "\x1b[31m", "密钥", "/v1/"])
        after = rng.choice(["", " now", '"]', "\\n", "&b=1", ". Then", "。"])
        assert masked(before + key + after) == [f"{before}[SECRET_1]{after}"], key


@pytest.mark.parametrize(
    "form",
    [
        *("api_key = {}", "API-Key: {}", 'apiKey="{}"', "export MY_SERVICE_KEY={}", "--api-key {} -v"),
        *('{{"client_secret": "{}"}}', 'os.environ["X_TOKEN"] = "{}"', "https://h/?access_token={}&page=2"),
        *("Authorization: Bearer {}", "'authorization': 'Basic {}'", "the bearer {}.", "password: {}"),
        *(
            "postgres://me:{}@db/x",
            "redis://:{}@db",
            "curl -s -u me:{} h",
            "Server=a;Pwd={};",
            "token: secret={}",
        ),
        *("aws_secret_access_key = {}", "next page\ntoken = {}", 'sessionSecret = []byte("{}")'),
    ],
)
def test_a_value_that_its_place_gives_away_is_masked_there_and_elsewhere(form):
    rng = random.Random(form)
    for length in (12, 40, 128, 200):
        value = made(rng, length)
        for wrap in (str, json.dumps, lambda text: json.dumps(json.dumps(text))):
            first, second = masked(f"I got x{value}y", wrap(form.format(value)))
            assert value[:8] not in second and value[-8:] not in second
            if "token: " not in form:
                assert [first, second] == ["I got x[SECRET_1]y", wrap(form.format("[SECRET_1]"))]


@pytest.mark.parametrize(
    "form",
    [
        *("password: {}", "My password is {}, thanks", "<db><password>{}</password>", "Contraseña: `{}`"),
        *("['dump', '--password', '{}']", "What is the password?\nAnn: it's {}"),
        *("sshpass -p {} ssh h", "| User | Password |\n|---|---|\n| ann | {} |", "name,password\nann,{}\n"),
        *("INSERT INTO users (name, password) VALUES ('ann', '{}');", 'auth=("ann", "{}")'),
        *('{{"name": "DB_PASSWORD", "value": "{}"}}', "Cookie: theme=dark; sid={}; lang=en"),
    ],
)
def test_a_password_goes_whatever_it_looks_like(form):
    for value in ("dragonfly", "Tr0ub4dor!", "48151623", "Otter-Juniper"):
        for wrap in (str, lambda text: json.dumps(text, ensure_ascii=False)):
            if wrap is str or "\n" not in form:
                assert masked(wrap(form.format(value))) == [wrap(form.format("[SECRET_1]"))]


@pytest.mark.parametrize("cut", [slice(0, 3), slice(1, 5), slice(0, 5)])
@pytest.mark.parametrize("prefix", ["{:6}\t", "{}: ", "id_rsa:{}:", "+"])
def test_a_private_key_goes_even_with_line_numbers_and_without_either_end(prefix, cut):
    mark, body = "-----{} OPENSSH PRIVATE KEY-----", made(random.Random(0), 64)
    lines = [mark.format("BEGIN"), body, body, body, mark.format("END")][cut]
    (text,) = masked("\n".join(prefix.format(n) + line for n, line in enumerate(lines, 1)) + "\nThat is all.")
    assert body[:6] not in text and body[-6:] not in text and text.endswith("\nThat is all.")


def test_a_password_is_masked_where_it_stands_alone_unless_it_names_a_program():
    assert masked("password: sunshine, db://u:postgres@h", "Try sunshine on postgres, not sunshines")[1] == (
        "Try [SECRET_1] on postgres, not sunshines"
    )


def test_a_value_in_base64_is_not_taken_for_a_type():
    assert masked("password: UHVtcGtpbjk=\nname: db") == ["password: [SECRET_1]\nname: db"]


def test_a_password_may_be_any_words():
    texts = ('password = "open sesame"', "DB_PASSWORD=sesame", "db://postgres:postgres@h", "a://u:p@ss@h/")
    assert masked(*texts, masking=Masking()) == [
        *('password = "[SECRET_1]"', "DB_PASSWORD=[SECRET_2]"),
        *("db://postgres:[SECRET_3]@h", "a://u:[SECRET_4]@h/"),
    ]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\\n"])
@pytest.mark.parametrize("whole", [True, False])
def test_a_private_key_goes_even_without_its_end(newline, whole):
    mark = "-----{} RSA PRIVATE KEY-----"
    lines = [mark.format("BEGIN"), *[made(random.Random(0), 64)] * 3, *[mark.format("END")] * whole]
    assert masked(f"a {newline.join(lines)} b") == ["a [SECRET_1] b"]


@pytest.mark.parametrize(
    "text",
    [
        "order #W2378156, item 1151293680, credit_card_9513926, 2024-05-15 10:30:00, 192.168.100.1000",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8 id 123e4567-e89b-12d3-a456-426614174000",
        "call_Ab3dEf6hIj9kLm2nOp5qRs8t task-0123456789abcdefghijklmn sk-learn-is-a-library-for-python",
        'api_key = os.environ["KEY"]; api_key=self.config.key2; api_key="YOUR_API_KEY_123"; token=get_v2(x)',
        'max_tokens=40960000, next_page_token: "CiAKGjBpNDd2", "key": "a1b2c3d4e5", password: required',
        "The bearer certificates; secret: something; PWD=/home/me2; https://h:8080/a@b; password=${PW}",
        "The password is incorrect. Password Reset Request; a season pass: $120; it is identified by name",
        "def login(user, password: str): connect(password=password, token=self.token); password = getpass()",
        "SMTP_PASSWORD=\nSMTP_PORT=587\nauth: oauth2\nPASS: 1e-200",
        "ISBN 978-0-306-40615-7, +12.3456789, 100 200 3000, lodash@4.17.21, @decorator.name",
    ],
)
def test_evidence_stays(text):
    assert masked(text) == [text]


def test_the_keys_of_this_process_are_masked_in_any_shape(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", " made-up-key-0123456789\n")
    monkeypatch.setenv("OTHER_API_KEY", "not-needed")
    monkeypatch.setenv("RELEASE", "build-20240515")
    assert masked("made-up-key-0123456789 not-needed build-20240515") == [
        "[SECRET_1] not-needed build-20240515"
    ]


def test_personal_details_and_own_patterns_are_masked_on_request_and_equal_values_alike():
    text = "Ann@x.org, bo@x.org\\nann@X.org (415) 555-0123, +1 415 555 0123, +44 20 7946 0958 C-17 C-18 C-17"
    assert masked(text, masking=Masking()) == masked(text, masking=Masking.of(False)) == [text]
    assert masked(text, masking=Masking.of(["Email", "phones", r"re:C-\d+", re.compile("z*")])) == [
        "[EMAIL_1], [EMAIL_2]\\n[EMAIL_1] [PHONE_1], [PHONE_1], [PHONE_2] [MASKED_1] [MASKED_2] [MASKED_1]"
    ]


@pytest.mark.parametrize("wanted", ["names", "re:(", "re:", [3]])
def test_an_unknown_kind_or_a_bad_pattern_is_refused(wanted):
    with pytest.raises(InputError, match="--mask"):
        Masking.of(wanted)


@pytest.mark.parametrize("seed", range(10))
def test_placeholders_mirror_the_values_and_depend_on_no_other_run(seed):
    rng = random.Random(seed)
    pool = [*keys(rng), "a@b.org", "c@d.org", "plain"]
    words = [rng.choices(pool, k=30) for _ in range(3)]
    logs = [plain_log(1, id=str(n), task=" ".join(own)) for n, own in enumerate(words)]
    for own, log, run in zip(words, logs, ALL.apply(logs, "a test"), strict=True):
        shown = run.log.task.split()
        assert len(set(zip(own, shown, strict=True))) == len(set(own)) == len(set(shown))
        assert run.counts.total() == len(set(own) - {"plain"})
        assert run.log == MaskedRun(log, ALL).log == MaskedRun(run.log, ALL).log


def test_an_answer_loses_even_a_piece_of_a_key_and_gets_its_agent_back():
    key = keys(random.Random(0))[0]
    run = MaskedRun(plain_log(1, steps=(Step("ann@x.org", key),)), ALL)
    evidence = (Evidence(0, "new", f"It names {key[5:25].lower()}.", 1.0),)
    answer = Attribution(
        id="log",
        strategy="s",
        agent="ann@x.org",
        step=0,
        reason=f"Used {key[:14]} ... a key",
        evidence=evidence,
    )
    shown = run.answer(answer)
    assert (shown.reason, shown.evidence[0].text) == ("Used [SECRET_1] ... a key", "It names [SECRET_1].")
    assert shown.agent == "[EMAIL_1]" and run.restored(shown) == replace(shown, agent="ann@x.org")


@pytest.mark.parametrize("piece", ["sk-", "eyJ", "token=", "a@", "://a:", "-----BEGIN PRIVATE KEY-----", "1"])
def test_a_key_is_found_after_a_long_stretch_of_near_misses(piece):
    key = keys(random.Random(0))[0]
    (text,) = masked(f"{piece * (30_000 // len(piece))} . {key}")
    assert re.search(r" \. \[SECRET_\d\]$", text[-30:])


def test_the_kept_patterns_leave_warnings_on_and_open_no_socket():
    script = """
import sys, warnings
from whowhen.masking.patterns import secrets_in
def refuse(event, _):
    assert event not in ("socket.connect", "socket.getaddrinfo")
sys.addaudithook(refuse)
shown = warnings.showwarning
assert list(secrets_in("AKIA" + "A1" * 8)) == [(0, 20)] and warnings.showwarning is shown
"""
    python("-c", script).ok()


@pytest.mark.slow
def test_published_logs_keep_their_ids_and_numbers(real_data):
    runs = [MaskedRun(log, Masking()) for log in read_logs(real_data / "who_and_when")]
    assert sum(run.counts.total() for run in runs) == 10  # web pages' session ids, signatures and cookies
