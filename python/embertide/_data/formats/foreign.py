"""Names the formats that are not read, lest one pass for CSV or for a damaged file."""

import re
from collections.abc import Sequence

_CONVERT = "save it as Parquet, or load it in Python and pass the table"
_UNPACK = "unpack it"

# By their first bytes, once decompressed.
_SIGNATURES = [
    (rb"version https://\S+/spec/v1\s", "a Git LFS pointer, not the data", "run git lfs pull"),
    (rb"(\.\./)*(\.git)?/annex/objects/", "a git-annex pointer", "run git annex get"),
    (rb"outs:\s+- ", "a DVC pointer, not the data", "run dvc pull, and name the file itself"),
    (rb".{257}ustar[\0 ]", "a tar archive", _UNPACK),
    (rb"7z\xbc\xaf", "a 7z archive", _UNPACK),
    (rb"Rar!\x1a", "a RAR archive", _UNPACK),
    (rb"\xff\x06\0\0sNaPpY", "compressed with Snappy", _UNPACK),
    (rb"\x89LZO\0", "compressed with LZO", _UNPACK),
    (rb"\x1f\x8b\x08|PK\x03\x04", "compressed twice", _UNPACK),
    (rb"PAR1\x15|ORC[\0\x02-\x08]|ARROW1\0\0", "compressed Parquet, ORC or Arrow", _UNPACK),
    (rb"Obj\x01.*avro\.schema", "compressed Avro", _UNPACK),
    (rb"PARE...\0", "encrypted Parquet", _CONVERT),
    (rb"\x93NUMPY", "a NumPy array (.npy)", "pass a dict of arrays from numpy.load"),
    (rb"\x80[\x02-\x05]", "a Python pickle", _CONVERT),
    (rb"\x89HDF\r\n", "an HDF5 file", _CONVERT),
    (rb"FEA1\0", "a Feather file of version 1", _CONVERT),
    (rb"SQLite format 3\0", "an SQLite database", _CONVERT),
    (rb".{8}DUCK.\0", "a DuckDB database", "pass one of its relations"),
    (rb"SEQ[\x04-\x06]", "a Hadoop SequenceFile", _CONVERT),
    (rb"<stata_dta>|\$FL[23]@|RD[AX][23]\n|X\n\0\0\0", "a file of Stata, SPSS or R", _CONVERT),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", _CONVERT),
    (rb"%PDF-\d", "a PDF document", "save its table as CSV"),
    (rb"(?i:(\xef\xbb\xbf)?\s*<(!doctype html|html\b))", "an HTML page", "download the data again"),
    (rb"(\xef\xbb\xbf)?\s*<\?xml\b", "an XML document", _CONVERT),
    (rb"\s*(```|//|/\*|#)[^\n]*\n\s*\[\s*\{", "JSON below a comment", "remove what is not JSON"),
]

# By their first lines.
_VOWPAL_WABBIT = (
    rb"([-+.\deE]+ +){0,3}((?<= )[^\s|,;]+)?\|"  # label, weight, base and tag
    rb"([^\s|,;]+ +[^\s|]| +[^\s|]+ +[^\s|]| +[^\s|]+:[-.\d])(.*[^\s|])?\s*"
)
_LINES = [
    (rb"\s*\[?\{u?'.*", "printed Python dicts, not JSON", "write them with json.dumps"),
    (
        rb"\s*(\([^()]*,[^()]*\)|\[[^][]*,[^][]*\]),?\s*",
        "printed lists, not CSV or JSON objects",
        "write them as one of those",
    ),
    (_VOWPAL_WABBIT, "Vowpal Wabbit's text", "write it as libffm or JSON Lines"),
    (rb"__label__\S+ .*", "fastText's text", "write it as CSV or JSON Lines"),
]


def by_signature(start: bytes) -> str | None:
    """What the file is, and what to do with it."""
    for signature, what, remedy in _SIGNATURES:
        if re.match(signature, start, re.DOTALL):
            return f"it is {what}; {remedy}"
    return None


def by_members(names: Sequence[str]) -> str | None:
    """Of a zip archive, unless it has one file that may be data."""
    if names and all(name.endswith(".npy") for name in names):
        return "it is a NumPy archive (.npz); pass dict(numpy.load(path))"
    if "xl/workbook.bin" in names or "content.xml" in names:
        return "it is a spreadsheet in .xlsb or .ods form; save it as .xlsx or CSV"
    if any(name.endswith("/data.pkl") for name in names):
        return f"it is a file of torch.save; {_CONVERT}"
    return None if len(names) == 1 else f"it is a zip archive of {len(names)} files; {_UNPACK}"


def by_lines(lines: Sequence[bytes]) -> str | None:
    for pattern, what, remedy in _LINES:
        if lines and re.fullmatch(pattern, lines[0]) and most_match(pattern, lines):
            return f"it is {what}; {remedy}, or if it is delimited text, give --separator"
    return None


def most_match(pattern: bytes, lines: Sequence[bytes]) -> bool:
    return 2 * sum(bool(re.fullmatch(pattern, line)) for line in lines) > len(lines)
