import re
import runpy
from pathlib import Path

import pytest

COOKBOOKS = Path(__file__).parents[1] / "cookbooks"


@pytest.mark.model
def test_langchain_rag(capsys):
    cookbook = runpy.run_path(str(COOKBOOKS / "langchain_rag.py"))
    cookbook["main"](cookbook["QUESTIONS"])
    answerable, unanswerable = capsys.readouterr().out.split("\nQuestion: ")[1:]
    assert "[supported]" in answerable
    assert "[flagged]" in unanswerable
    for output in (answerable, unanswerable):
        shown = output.split("\n  [")[0]
        assert "[unchecked]" not in output
        assert not any(start in shown for start in re.findall(r"\[flagged\] (.{25})", output))
