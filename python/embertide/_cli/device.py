"""`--device` and its settings."""

import argparse
from typing import Any

from .._tables.device import PRECISIONS, Device
from .memory import size
from .parsing import Parser


def add_device_flags(parser: Parser) -> None:
    add = parser.add_argument_group("GPU").add_argument
    add("--device", metavar="NAME", help="cpu (the default), cuda, or such as cuda:1")
    add("--device-memory", type=size, metavar="SIZE", help="for rows (default: half of the free)")
    add("--precision", choices=PRECISIONS, help="of matrix products (default: fp32)")


def device_options(options: argparse.Namespace) -> dict[str, Any]:
    """It refuses a device that this build lacks."""
    device = Device(options.device or "cpu", options.device_memory, options.precision or "fp32")
    return {"device": device.name, "device_memory": device.memory, "precision": device.precision}
