"""Where the C library is installed."""

import os

from .. import _core


def cmake_prefix() -> str:
    """For `CMAKE_PREFIX_PATH`: the folder with `include/embertide.h` and `lib/libembertide.so`."""
    return os.path.dirname(_core.__file__)
