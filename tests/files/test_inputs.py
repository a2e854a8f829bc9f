import pytest
import yaml

from flowuq.files.run_folder import training_files


@pytest.mark.parametrize("pattern", ["~/piv [2]/a/*.csv", "~/**/*.csv", "~/piv [2]/a/1.csv"])
def test_a_runs_data_is_found_however_its_path_was_written(tmp_path, monkeypatch, pattern):
    monkeypatch.setenv("HOME", str(tmp_path))
    (data := tmp_path / "piv [2]/a/1.csv").parent.mkdir(parents=True)
    data.touch()
    (tmp_path / "config.yaml").write_text(yaml.safe_dump({"dataset": {"path": pattern}}))
    assert training_files(tmp_path) == [data]
