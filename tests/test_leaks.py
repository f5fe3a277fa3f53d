"""Every hook against every way of consuming it, and the table of that in docs/hooks.md."""

from pathlib import Path

import pytest

from halluguard.review.request import INSTRUCTIONS
from tests.leaks import langchain_hooks, llama_index_hooks, openai_hooks
from tests.leaks.table import ASKED, BAD, FIRST, LAST, REPLIED, SHOWN, Scene

FRAMEWORKS = {
    "langchain": langchain_hooks.HOOKS,
    "llamaindex": llama_index_hooks.HOOKS,
    "openai": openai_hooks.HOOKS,
}
CELLS = [
    pytest.param(hook, way, policy, id=f"{framework}-{hook.name}-{way}-{policy}")
    for framework, hooks in FRAMEWORKS.items()
    for hook in hooks
    for way in hook.ways
    for policy in hook.policies
]


@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning", "ignore:.stream_events")
@pytest.mark.parametrize(("hook", "way", "policy"), CELLS)
def test_a_hook_protects_what_it_claims_and_no_more(hook, way, policy):
    scene = Scene(policy)
    seen = hook.run(way, scene)
    everything = repr([seen.everything, seen.text])
    if way in hook.protects:
        assert BAD not in everything
        assert seen.text in (SHOWN, None)
    else:
        assert BAD in everything
        assert seen.text is None or (seen.text.startswith(FIRST) and seen.text.endswith(LAST))
    assert ASKED not in everything
    assert REPLIED not in everything
    assert INSTRUCTIONS[:30] not in everything
    if hook.calls_model:
        assert scene.calls == {"probe", {"repair": "rewrite", "review": "review"}.get(policy, "probe")}


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_docs_show_this_table(framework):
    def listed(ways):
        return ", ".join(f"`{way}`" for way in ways) or "None"

    rows, above = [], None
    for hook in FRAMEWORKS[framework]:
        checked = listed(way for way in hook.ways if way in hook.protects)
        raw = listed(way for way in hook.ways if way not in hook.protects)
        name, _, detail = hook.name.partition(" ")
        rows.append(
            f"| {f'`{name}` {detail}'.strip()} | {'As above' if checked == above else checked} | {raw} |"
        )
        above = checked
    table = "\n".join(["| Hook | Checked text only | Raw text too |", "| --- | --- | --- |", *rows])
    page = (Path(__file__).parents[1] / "docs" / "hooks.md").read_text()
    assert f"\n{table}\n\n" in page, f"docs/hooks.md should have:\n{table}"
