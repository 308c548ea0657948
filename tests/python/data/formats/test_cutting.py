"""The parser of delimited text cuts any text as pyarrow's does."""

import pyarrow as pa
import pyarrow.csv
from hypothesis import given, settings
from hypothesis import strategies as st

from embertide import _core

NAMES = ["a", "b", "c"]
# Long runs carry cells and quotes across the parser's windows of 64 bytes.
PARTS = [",", ",", ",", '"', '""', "\n", "\r\n", "\r", " ", "x", "\u00e9", "y" * 17, "z" * 61]
CELL = st.lists(st.sampled_from(PARTS[3:]), max_size=5).map("".join)
QUOTED = CELL.map(lambda cell: '"' + cell.replace('"', '""') + '"')
ROW = st.lists(CELL | QUOTED, min_size=3, max_size=3).map(",".join)
NOISE = st.lists(st.sampled_from(PARTS), max_size=12).map("".join)


def parser(**settings):
    plain = {"quotes": True, "drops_empty_rows": False, "wanted": [0, 1, 2], "header": []}
    return _core.DelimitedParser(",", names=NAMES, **plain | settings)


def by_pyarrow(text, quotes, columns):
    ragged = []

    def set_aside(row):
        ragged.append((row.actual_columns, row.text))
        return "skip"

    table = pyarrow.csv.read_csv(
        pa.py_buffer(text),
        pyarrow.csv.ReadOptions(use_threads=False, column_names=NAMES),
        pyarrow.csv.ParseOptions(
            quote_char=quotes and '"', newlines_in_values=True, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(
            include_columns=columns, column_types=dict.fromkeys(NAMES, pa.binary())
        ),
    )
    return table.to_pydict(), [(cells, row) for cells, row in ragged if row.strip(' ",')]


@settings(max_examples=300)
@given(st.lists(ROW | NOISE, max_size=8), st.booleans(), st.permutations([0, 1, 2]))
def test_cells_and_ragged_rows_are_those_of_pyarrow(lines, quotes, order):
    # The last row closes a quote that is still open, as the scan for stray ones sees to.
    text = "\n".join([*lines, 'x"x,x,x\n']).encode()
    rows = parser(quotes=quotes, wanted=order[:2]).parse(text)
    batch = pa.record_batch(rows)
    batch.validate(full=True)
    found = batch.to_pydict(), [(cells, row) for _, cells, row in rows.ragged]
    assert found == by_pyarrow(text, quotes, [NAMES[place] for place in order[:2]])


def test_a_batch_outlives_later_blocks_and_the_parser():
    own = parser()
    batches = [pa.record_batch(own.parse(b"%d,x,y\n" % number * 200)) for number in range(5)]
    del own
    assert [each["a"].to_pylist() for each in batches] == [[b"%d" % n] * 200 for n in range(5)]


def test_headers_and_empty_rows_are_no_rows_and_take_no_place():
    text = "1,2,3\n ID , \u00dcBER,c\n, ,\n4,5\nid,6,7\nid,c,\u00fcber\n8,9,0\n".encode()
    rows = parser(header=["id", "\u00fcber", "C"], drops_empty_rows=True).parse(text)
    assert (rows.had_header, rows.had_empty_rows, rows.ended_at_other_header) == (True,) * 3
    assert rows.ragged == [(1, 2, "4,5")]
    assert pa.record_batch(rows)["b"].to_pylist() == [b"2", b"6"]
