import pytest

from halluguard import Guard
from halluguard.testing import ScriptedDetector

YAML = "```yaml\ncustomer: Jo Hale\ntotal: {}\nships: 2026-05-04\n```"
TOML = '```toml\n[order]\ncustomer = "Jo Hale"\ntotal = {}\n```'


def check(answer, prompt="Give me the order."):
    context = "The order of Jo Hale has a total of £84, and ships on 4 May 2026."
    return Guard(detector=ScriptedDetector()).check(answer, context=context, prompt=prompt)


@pytest.mark.parametrize("block", [YAML, TOML])
def test_the_values_of_a_block_are_checked(block):
    assert check(block.format(84)).ok
    report = check(f"Order details:\n\n{block.format(99)}")
    assert "99" not in report.text
    assert "/total" in report.sentences[-1].reason


@pytest.mark.parametrize(
    ("prompt", "lead_in"),
    [("", "Add this to app.yaml:\n"), ("", "For example:\n"), ("How do I set a total?", "")],
)
def test_settings_are_code(prompt, lead_in):
    assert check(lead_in + YAML.format(99), prompt).sentences[-1].status == "passed_through"


@pytest.mark.parametrize(
    "body", ["a: [1", "a: &x [1]\nb: [*x, *x]", "a: !!python/name:os.getcwd x", "a: 2026-13-45"]
)
def test_a_block_that_is_no_plain_data_is_code(body):
    assert check(f"```yaml\n{body}\n```").ok


MANUAL = "Relay tries a job 3 times. Set `retry.tries` to change that."


@pytest.mark.parametrize(
    ("prompt", "answer"),
    [
        ("My jobs give up", "Like this:\n\n```yaml\nretry:\n  tries: 5\n```"),
        ("What should I put there?", "```yaml\nretry:\n  tries: 5\n```"),
        ("More tries please", "Override the default:\n\n```yaml\nretry:\n  tries: 5\n```"),
        ("And in TOML?", "```toml\n[retry]\ntries = 5\n```"),
        ("Show me the YAML", "1. The file:\n   ```yaml\n   job:\n     note: It is tried 5 times.\n   ```"),
        ("How do I retry?", 'Like this:\n\n```json\n{"retry": {"tries": 5}}\n```'),
    ],
)
def test_a_snippet_for_the_software_in_the_sources_is_code(prompt, answer):
    report = Guard(detector=ScriptedDetector("5")).check(answer, context=MANUAL, prompt=prompt)
    assert report.text == answer


@pytest.mark.parametrize(
    ("system", "prompt"),
    [
        ("", "Give the defaults as YAML"),
        ("", "Extract `tries`. Use this schema."),
        ("Reply in YAML.", "Tries?"),
        ("", "How many times is a job tried?"),
        ("", "What are the default settings?"),
        ("", "What is the default of `tries`?"),
        ("", "Summarise the limits."),
    ],
)
def test_data_that_was_asked_for_is_checked_whatever_the_sources(system, prompt):
    messages = [{"role": "system", "content": f"{system} {MANUAL}"}, {"role": "user", "content": prompt}]
    assert not Guard(detector=ScriptedDetector("5")).check("```yaml\ntries: 99\n```", messages=messages).ok


@pytest.mark.parametrize("body", ["total: 84\n---\ntotal: 99", "order:\n  note: You pay 99 at the door."])
def test_all_of_a_block_is_checked(body):
    guard = Guard(detector=ScriptedDetector("99"))
    assert not guard.check(f"```yaml\n{body}\n```", context="The total is £84.", prompt="What is due?").ok


def test_defaults_are_facts_whatever_was_asked():
    answer = "The default config is:\n\n```yaml\nretry:\n  tries: 99\n```"
    assert not Guard(detector=ScriptedDetector()).check(answer, context=MANUAL, prompt="How do I retry?").ok
