import sys

import pytest

from embertide._data.workbench import THREAD_BYTES, workbench


def test_it_sorts_through_a_folder_that_it_removes(tmp_path):
    rows = THREAD_BYTES // 16
    with workbench(1, 8, tmp_path) as connection:
        assert connection.execute("SELECT current_setting('threads')").fetchone() == (1,)
        connection.execute(f"SELECT hash(i) h, i, -i FROM range({rows}) t(i) ORDER BY h")
        first = connection.fetchmany(1000)
        assert first == sorted(first)
        assert any(path.is_file() and path.stat().st_size for path in tmp_path.rglob("*"))
    assert not list(tmp_path.iterdir())


def test_what_does_not_fit_is_refused(tmp_path):
    with pytest.raises(ValueError, match="within 68MB"), workbench(1, 1, tmp_path) as connection:
        connection.execute("SELECT list(i) FROM range(100000000) t(i)").fetchall()


def test_it_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    with pytest.raises(RuntimeError, match=r"embertide\[events\]"), workbench(None, None):
        pass
