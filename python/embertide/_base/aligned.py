"""Arrays that start on a cache line, as the kernels and the frameworks prefer."""

import math

import numpy as np
from numpy.typing import NDArray


def aligned_empty(shape: tuple[int, ...]) -> NDArray[np.float32]:
    size = math.prod(shape)
    spare = np.empty(size + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + size].reshape(shape)
