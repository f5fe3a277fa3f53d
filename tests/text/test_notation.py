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
