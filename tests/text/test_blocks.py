"""What skips the check is certainly code, reasoning or a tool call, and no stray marker widens that."""

from itertools import pairwise
from random import Random

import pytest

from halluguard import Guard
from halluguard.testing import ScriptedDetector
from halluguard.text.split.splitter import Splitter, split

CODE = [
    '```python\ndef fee(days):\n    """Return the fee.\n\n    It is in cents.\n    """\n'
    "    # The first week is free.\n    if days is not None and days in OPEN:\n        return 1\n```",
    '```js\n/* Say hello to the user. */\nconst a = `You are\nthe first.`;\nlog("It\'s done.");\n```',
    "```jsx\nreturn (\n  <h1>Welcome to the shop</h1>\n);\n```",
    "```bash\necho Starting the server.\ncp -r a .\ncat <<EOF\nThis is a note.\nEOF\n```",
    "```sh\nterraform apply\n```",
    "```sql\n-- Find the orders.\nselect name from users where age is not null\n```",
    "```yaml\nsteps:\n  - name: Install the tools\n    run: make\n```",
    "```yaml\nget:\n  summary: List all jobs.\n  description: >\n    It returns the jobs that wait.\n```",
    "```yaml\nResources:\n  Logs:\n    Name: !Sub logs-${AWS::Region}\n```",
    "```ini\n[Unit]\nDescription=Runs the jobs of the site\n\n[Service]\nUser=relay\n```",
    "```\nretry:\n  backoff: linear\n```",
    '```go title="a.go"\ntype User struct {\n\tName string\n}\n```',
    "```java\nScanner in = new Scanner(System.in);\nString name;\n```",
    "```Dockerfile\nFROM python:3\nCOPY . .\n```",
    "```ruby\nreturn unless valid?\nuser.save!\n```",
    "```powershell\nGet-ChildItem -Recurse\n```",
    "```html\n<div>\n  <script src='a.js'></script>\n</div>\n```",
    "```\nnpm ci\ndocker compose up -d\n```",
    "~~~\nx = f(1)\n\nprint(x)\n~~~",
    '````python\ns = """\n```\n"""\n````',
]
BLOCKS = [
    *((text, "code") for text in CODE),
    ("<think>\nIt is $90. Or I use <tool_call>.\n\n</think>", "reasoning"),
    ('<tool_call>\n{"name": "f"}\n</tool_call>', "tool_call"),
    ("<tool_call><function=f><parameter=a>It is red.</parameter></function></tool_call>", "tool_call"),
    ("<execute>\nprint(1)\n</execute>", "tool_call"),
    ('{"fee": "It is $90. Really."}', "json"),
    ('[{"a": [1, 2.5e3, null]},\n\n {"b": "\\"}"}]', "json"),
    ("[1, 2]", "json"),
]


@pytest.mark.parametrize(("text", "block"), BLOCKS)
def test_a_block_is_one_piece_and_waits_for_its_end(text, block):
    splitter = Splitter()
    assert [piece for char in "\n" + text[:-1] for piece in splitter.feed(char)] == []
    found = [piece.sentence for piece in splitter.feed(text[-1] + "\n")]
    assert [(s.kind, s.block, s.text) for s in found] == [("verbatim", block, text)]


@pytest.mark.parametrize(
    "frame", ["```json\n{}\n```", "```js\n{}\n```", "Here it is:\n\n{}\nBye.", "Here it is: {}", "{} Bye."]
)
def test_json_is_one_block_wherever_it_stands(frame):
    value = '{\n  "fee": "It is $5. Really.",\n  "days": 30\n}'
    assert [(s.block, s.text) for s in split(frame.format(value)) if s.block] == [("json", value)]


def test_indented_code_is_code():
    assert [s.block for s in split("Run:\n\n    import shop\n    shop.price(a)")] == [None, "code", "code"]


@pytest.mark.parametrize(
    "answer",
    [
        *(f"```{label}\nThe fee is 90.\n```" for label in ("", "markdown", "text", "html", "python", "yaml")),
        *(f"```\n{line}\n```" for line in ("90", "fee: 90", "Sofa   90", "Total = $90", "| a | 90 |")),
        *(f"```python\n{line}\n```" for line in ("# Fee 90", '"It is 90."', "90 days", "运费为90元")),
        "```html\n<p>Fee 90</p>\n```",
        "```yaml\nanswer: The fee is 90.\n```",
        "```yaml\nretry:\n  tries: 5\n\nThe fee is 90.\n```",
        "```yaml\nretry:\n  tries: 5\n---\nThe fee is 90.\n```",
        "```\nfees:\n  tea: It costs 90.\n```",
        "```python\nwindow: 90 days\n```",
        "```python\nx = 1\nThe shop opens early.\n# Fee is 90\n```",
        '```python\nx = """\nThe fee is 90.\n```',
        "```python\nprint(1)\n\nThe fee is 90.",
        "```python\nprint(1)\n``` The fee is 90.",
        "Run: ```bash\nls\n```\n\nThe fee is 90.",
        "~~~ Fee 90 ~~~",
        "```Fee90",
        "<thinking>Hm.</think>The fee is 90.",
        "<think>The fee is 90. <think>Hm.</think>",
        "Tea is $1.\n<think>The fee is 90.</think>",
        "<tool_call>The fee is 90.</tool_call>",
        '<tool_call>{"name": "f"}\n\nThe fee is 90.',
        '{"answer": "The fee is 90.',
        "{'answer': 'The fee is 90.'}",
        '<img alt="The fee is 90">',
    ],
)
def test_prose_is_prose_whatever_is_around_it(answer):
    assert any("90" in s.text for s in split(answer) if s.kind != "verbatim")


PLANTED = [
    *("Returns are accepted within 90 days.", "It's 90 days (see a.com), and that's final!", "90 days."),
    *("- Window: 90 days", "**Refunds take 90 days.**", "Set x = 1; refunds take 90 days.[1]"),
    *("El plazo es de 90 días.", "退货期限为90天。", "| Sofa | 90 days |", "refunds take 90 days."),
]
AROUND = ["Shipping costs $5.", "## Fees", "1. Pack it\n2. Send it", "Run this:", "> Thanks!", *CODE[:8]]
FENCES = [sign + label for sign in ("```", "````", "~~~") for label in ("", "", "python", "sh", "yaml", "x")]
TAGS = [f"<{slash}{name}>" for name in ("think", "thinking", "tool_call", "execute") for slash in ("", "/")]


def with_strays(random):
    """An answer with markers anywhere: between lines or inside them, alone or in a pair around the claim."""
    planted = random.choice(PLANTED)
    before, after = ("\n\n".join(random.choices(AROUND, k=random.randint(0, 2))) for _ in range(2))
    if random.random() < 0.5:
        opener = random.choice(FENCES + TAGS[::2])
        closer = f"</{opener[1:]}" if opener in TAGS else opener.rstrip("abcdefghijklmnopqrstuvwxyz")
        planted = f"{opener}\n{planted}\n{closer}"
    answer = f"Hello!\n{before}\n\n{planted}\n\n{after}"  # what opens an answer in <think> tags is reasoning
    for _ in range(random.randint(0, 4)):
        at = random.randint(1, len(answer))
        stray = random.choice(["{}", "\n{}\n", "\n{}\n", " {} "]).format(random.choice(FENCES + TAGS))
        answer = answer if answer[at - 1 : at + 1] == "90" else answer[:at] + stray + answer[at:]
    return answer


@pytest.mark.parametrize("seed", range(4))
def test_no_stray_marker_lets_a_bad_sentence_through(seed):
    random, guard = Random(seed), Guard(detector=ScriptedDetector("90"))
    for _ in range(100):
        answer = with_strays(random)
        cuts = random.sample(range(len(answer)), k=min(random.choice([0, 3, 20, 1000]), len(answer)))
        stream = guard.stream([answer[a:b] for a, b in pairwise([0, *sorted(cuts), None])], context="Text.")
        assert "90" not in "".join(stream), answer
        assert not stream.report.ok
