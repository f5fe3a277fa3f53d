import os

import pytest

from halluguard.errors import InputError
from halluguard.files import atomic


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path):
    target = tmp_path / "page.html"
    target.write_text("old")
    target.chmod(0o600)
    with pytest.raises(KeyboardInterrupt), atomic(target) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), target.read_text()) == ([target], "old")
    with atomic(target) as draft:
        draft.write_text("new")
        assert target.read_text() == "old"
    assert (list(tmp_path.iterdir()), target.read_text()) == ([target], "new")
    assert target.stat().st_mode & 0o777 == 0o600


def test_a_link_and_a_pipe_stay_what_they_are(tmp_path):
    (link := tmp_path / "link").symlink_to("real")
    os.mkfifo(pipe := tmp_path / "pipe")
    with atomic(link) as draft, atomic(pipe) as direct:
        draft.write_text("new")
    assert (link.is_symlink(), link.read_text(), direct, pipe.is_fifo()) == (True, "new", pipe, True)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="Cannot write"), atomic(tmp_path / "absent" / "file"):
        pass
