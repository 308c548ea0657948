"""What `embertide inspect` prints."""

from typing import Any

from .._tools.row_sizes import savings_text
from .report import print_table, report


def print_description(result: dict[str, Any]) -> None:
    if result.get("rows_estimated"):
        result["rows"] = f"about {result['rows']:,}"
    shown = ["kind", "model", "files", "rows", "rows_read", "skipped_rows", "damaged_files"]
    shown += [
        "unmatched",
        "path",
        "checksums",
        "coding",
        "since_steps",
        "steps",
        "keys",
        "removed_keys",
    ]
    shown += ["bytes", "dead_bytes", "checkpoint_bytes", "compact_rows"]
    if "compact_rows" in result:
        result["compact_rows"] = savings_text(result["compact_rows"])
    report(result, False, shown)
    if "columns" in result:
        from .._data.schema.display import feature_row

        facts = "values" if result["kind"] == "data" else "in the sample"
        print_table(["column", "role", "why", facts], map(feature_row, result["columns"]))
    if "layers" in result:
        print_table(["layer", "type", "inputs", "settings"], map(_layer_row, result["layers"]))
    if "coding" in result:
        headings = ["name", "keys", "dim", *["removed_keys"] * (result["kind"] == "delta")]
        print_table(headings, ([table[name] for name in headings] for table in result["tables"]))
    elif "tables" in result:
        headings = ["table", "keys", "dim", "rows", "optimizer", "steps"]
        print_table([*headings, "bytes in RAM", "bytes on disk"], map(_table_row, result["tables"]))
    if result.get("checkpoints"):
        rows = ([each["path"], each["steps"], each["held_bytes"]] for each in result["checkpoints"])
        print_table(["checkpoint", "step", "bytes that nothing newer holds"], rows)


def _layer_row(layer: dict[str, Any]) -> list[object]:
    fixed = ("name", "type", "inputs")
    settings = [f"{name} {value}" for name, value in layer.items() if name not in fixed]
    return [*(layer[name] for name in fixed), settings]


def _table_row(table: dict[str, Any]) -> list[object]:
    tiers = table["bytes_in_memory"], table["bytes_on_disk"]
    return [
        table["name"],
        table["keys"],
        table["dim"],
        table["rows"],
        table["optimizer"]["type"],
        table["clock"],
        *tiers,
    ]
