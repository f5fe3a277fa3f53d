import pytest

from halluguard.values.identifiers import Identifiers

DOCS = "Run `stowr sync --keep-daily 7`. Set STOWR_CACHE_DISABLED=1, or call `open_vault(readonly=True)`."


def misses(text, prompt="", is_code=False):
    found = Identifiers([DOCS], prompt).near_misses(text, is_code=is_code)
    return [(text[start:end], intended) for start, end, intended in found]


@pytest.mark.parametrize(
    ("text", "wrong", "right"),
    [
        ("Pass --keep-days to it.", "--keep-days", "--keep-daily"),
        ("Set `STOWR_CACHE_DISABLE=1`.", "STOWR_CACHE_DISABLE", "STOWR_CACHE_DISABLED"),
        ("Use `open_vault(read_only=True)`.", "read_only", "readonly"),
    ],
)
def test_a_near_miss_in_a_sentence(text, wrong, right):
    assert misses(text) == [(wrong, right)]


def test_a_near_miss_in_a_block():
    assert misses("```python\nv = load(open_vaults())\n```", is_code=True) == [("open_vaults", "open_vault")]


@pytest.mark.parametrize(
    "code",
    [
        "stowr sync --keep-daily 3 --verbose",
        "def open_vaults():\n    pass",
        "print(json.dumps(result, indent=2))",
    ],
)
def test_exact_unrelated_and_own_names_pass(code):
    assert misses(code, is_code=True) == []


def test_the_users_own_spelling_may_be_repeated():
    assert misses("There is no `--keep-days`.", prompt="What does --keep-days do?") == []
