"""A job.toml: options by name, and the features and tables that flags cannot declare."""

import dataclasses
import difflib
import os
from collections.abc import Iterable, Mapping
from typing import Any

from ..._base.options import Choice, Commas, Option, Path, Switch
from ..._base.text_files import read_text
from ..._data.schema.choices import KINDS
from ..._tables.optimizers import OPTIMIZERS
from ..._tables.table import ROW_TYPES

MOST_MIB = 4
_TABLE_SETTINGS: dict[str, tuple[type, ...]] = {
    "optimizer": (str,),
    "lr": (int, float),
    "l2": (int, float),
    "row_decay": (int, float),
    "pretrained": (str,),
    "frozen": (bool,),
    "rows": (str,),
}


def read_job_file(path: str, known: Mapping[str, Option]) -> dict[str, Any]:
    import tomllib  # which takes milliseconds that most programs need not spend

    text, values = read_text(path, MOST_MIB, "strict"), {}
    try:
        for key, value in tomllib.loads(text).items():
            if (name := key.replace("-", "_")) not in known:
                raise ValueError(_unknown("setting", key, known))
            values[name] = _converted(known[name], key, value, os.path.dirname(path))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from None
    except RecursionError:
        raise ValueError(f"{path}: it is nested too deeply") from None
    return {name: value for name, value in values.items() if value or not known[name].many}


def _unknown(what: str, name: str, known: Iterable[str]) -> str:
    names = sorted(known)
    close = difflib.get_close_matches(name, names, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"there are {', '.join(names)}"
    return f"unknown {what} {name!r}; {hint}"


def _converted(option: Option, key: str, value: Any, folder: str) -> Any:
    if option.name == "features":
        return _features(value)
    if option.name == "tables":
        return table_choices(value, folder)
    if isinstance(option, Switch):
        if not isinstance(value, bool):
            raise TypeError(f"{key} must be true or false, not {value!r}")
        return value
    listed = option.many or isinstance(option, Commas)
    items = value if isinstance(value, list) and (listed or len(value) == 1) else [value]
    if any(isinstance(item, dict | list) for item in items):
        shape = "a value or a list of values" if listed else "a single value"
        raise TypeError(f"{key} must be {shape}, not {value!r}")
    # Only a label's value can be a bool.
    if option.name != "positive" and any(isinstance(item, bool) for item in items):
        raise TypeError(f"{key} takes a value, not true or false")
    texts = list(map(str, items))
    if option.many:
        return [_parsed(option, key, text, folder) for text in texts]
    return _parsed(option, key, ",".join(texts), folder)


def _parsed(option: Option, key: str, text: str, folder: str) -> Any:
    if isinstance(option, Path) or (option.name == "model" and text.endswith(".json")):
        text = _beside(folder, text)
    try:
        result = option.read(text)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{key}: {error}") from None
    if isinstance(option, Choice) and result not in option.choices:
        raise ValueError(_unknown(key, str(result), option.choices))
    return result


def _beside(folder: str, path: str) -> str:
    return path if "://" in path else os.path.join(folder, os.path.expanduser(path))


def table_choices(tables: Any, folder: str = "") -> dict[str, Any]:
    if not isinstance(tables, dict) or not all(isinstance(each, dict) for each in tables.values()):
        raise TypeError("tables must each be under a line such as [tables.item]")
    for name, settings in tables.items():
        for key, value in settings.items():
            if key not in _TABLE_SETTINGS:
                raise ValueError(f"table {name!r}: {_unknown('setting', key, _TABLE_SETTINGS)}")
            if type(value) not in _TABLE_SETTINGS[key]:
                raise TypeError(f"table {name!r}: {key} cannot be {value!r}")
        if settings.get("optimizer", "adam") not in OPTIMIZERS:
            raise ValueError(_unknown("optimizer", settings["optimizer"], OPTIMIZERS))
        if settings.get("rows", "fp32") not in ROW_TYPES:
            raise ValueError(f"table {name!r}: {_unknown('rows', settings['rows'], ROW_TYPES)}")
        if "pretrained" in settings:
            settings["pretrained"] = _beside(folder, settings["pretrained"])
    return tables


def _features(tables: Any) -> list[Any]:
    if not isinstance(tables, list) or not all(isinstance(each, dict) for each in tables):
        raise TypeError("features must be tables, each under a line [[features]]")
    features = []
    for number, table in enumerate(tables, 1):
        try:
            features.append(_feature({key.replace("-", "_"): v for key, v in table.items()}))
        except (ValueError, TypeError) as error:
            raise ValueError(f"feature {number}: {error}") from None
    return features


def _feature(settings: dict[str, Any]) -> Any:
    name = str(settings.pop("type", "")).lower()
    if name not in KINDS:
        raise ValueError(_unknown("type", name, KINDS))
    fields = {field.name: field for field in dataclasses.fields(KINDS[name])}
    for key in settings.keys() - fields:
        raise ValueError(_unknown("setting", key, fields))
    for key, field in fields.items():
        if field.default is dataclasses.MISSING and key not in settings:
            raise ValueError(f"it has no {key}")
    return KINDS[name](**settings)
