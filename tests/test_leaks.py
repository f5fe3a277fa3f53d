"""Every hook against every way of consuming it, and the table of that in docs/hooks.md."""

from itertools import groupby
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
    def cells(hook):
        checked = [f"`{way}`" for way in hook.ways if way in hook.protects]
        raw = [f"`{way}`" for way in hook.ways if way not in hook.protects]
        if framework == "langchain" and raw:  # its first row has named the ways
            checked, raw = (["The rest"], raw) if len(raw) < len(checked) else (checked, ["The rest"])
        return f"{', '.join(checked) or 'None'} | {', '.join(raw) or 'None'}"

    def names(hooks):
        for name, alike in groupby(hooks, lambda hook: hook.name.split()[0]):
            details = [hook.name.partition(" ")[2] for hook in alike]
            also = "" if all(details) or details == [""] else "also "
            yield f"`{name}` {also}{', '.join(filter(None, details))}".strip()

    rows = [f"| {'; '.join(names(hooks))} | {row} |" for row, hooks in groupby(FRAMEWORKS[framework], cells)]
    table = "\n".join(["| Hook | Checked text only | Raw text too |", "| --- | --- | --- |", *rows])
    page = (Path(__file__).parents[1] / "docs" / "hooks.md").read_text()
    assert f"\n{table}\n\n" in page, f"docs/hooks.md should have:\n{table}"
