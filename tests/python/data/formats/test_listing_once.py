"""A call that is given paths lists them once."""

from unittest import mock

import embertide as et
from embertide._data.formats import source


def test_each_call_lists_its_paths_once_and_a_dataset_still_sees_later_files(tmp_path):
    folder, out = tmp_path / "data", tmp_path / "model"
    folder.mkdir()
    rows = "click,user\n" + "".join(f"{i % 2},u{i % 7}\n" for i in range(50))
    (folder / "a.csv").write_text(rows)
    calls = [
        lambda: et.train(folder, out, label="click", model="lr", verbose=False),
        lambda: et.evaluate(out, folder),
        lambda: et.load(out).fit(folder),
        lambda: et.load(out).predict(folder),
    ]
    for call in calls:
        with mock.patch.object(source, "expand", wraps=source.expand) as expand:
            call()
        assert expand.call_count == 1
    data = et.Dataset(folder, "click")
    (folder / "b.csv").write_text(rows)
    assert et.load(out).fit(data)["rows"] == 100
