from pathlib import Path

import pytest

from flowuq.files.atomic import replacing


def test_an_interruption_between_the_two_renames_keeps_the_old_folder(tmp_path, monkeypatch):
    (target := tmp_path / "run").mkdir()
    (target / "metrics.json").write_text("old")

    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt), replacing(target) as draft:
        draft.mkdir()
    assert (target / "metrics.json").read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]
