"""`--config job.toml`: flags by name, and the features that flags cannot declare."""

import argparse
import dataclasses
import difflib
import os
import tomllib
from collections.abc import Iterable
from typing import Any

from .._base.text_files import read_text
from .._data.schema.choices import KINDS
from .._tables.optimizers import OPTIMIZERS
from .options import CommaList, Option
from .parsing import Parser

MOST_MIB = 4
_PATHS = ("data", "eval", "out", "init_from", "spill_dir", "log_dir")
_TABLE_SETTINGS: dict[str, tuple[type, ...]] = {
    "optimizer": (str,),
    "lr": (int, float),
    "l2": (int, float),
    "pretrained": (str,),
    "frozen": (bool,),
}


def apply_config(options: argparse.Namespace, known: Parser) -> None:
    """Fills in what the command line left unset. `known` has every flag that a job may give."""
    if options.config is None:
        return
    settings = {name: v for name, v in known.options.items() if name not in ("help", "config")}
    text = read_text(options.config, MOST_MIB, "strict")
    try:
        for key, value in tomllib.loads(text).items():
            name = key.replace("-", "_")
            if name == "features":
                options.features = _features(value)
                continue
            if name == "tables":
                options.tables = _tables(value, os.path.dirname(options.config))
                continue
            if name not in settings:
                raise ValueError(_unknown("setting", key, [*settings, "features", "tables"]))
            converted = _converted(settings[name], key, value, os.path.dirname(options.config))
            given = getattr(options, name, None)
            if given is None or (settings[name].many and not given):
                setattr(options, name, converted)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{options.config}: {error}") from None
    except RecursionError:
        raise ValueError(f"{options.config}: it is nested too deeply") from None


def _unknown(what: str, name: str, known: Iterable[str]) -> str:
    names = sorted(known)
    close = difflib.get_close_matches(name, names, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"there are {', '.join(names)}"
    return f"unknown {what} {name!r}; {hint}"


def _converted(option: Option, key: str, value: Any, folder: str) -> Any:
    if option.switch:
        if not isinstance(value, bool):
            raise TypeError(f"{key} must be true or false, not {value!r}")
        return value
    listed = option.many or isinstance(option.parse, CommaList)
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
    if option.name in _PATHS or (option.name == "model" and text.endswith(".json")):
        text = _beside(folder, text)
    try:
        result = option.parse(text)
    except (argparse.ArgumentTypeError, ValueError) as error:
        raise ValueError(f"{key}: {error}") from None
    if option.choices is not None and result not in option.choices:
        raise ValueError(_unknown(key, str(result), option.choices))
    return result


def _beside(folder: str, path: str) -> str:
    return path if "://" in path else os.path.join(folder, os.path.expanduser(path))


def _tables(tables: Any, folder: str) -> dict[str, Any]:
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
