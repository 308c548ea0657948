"""HugeCTR's data generator, and its keysets."""

from ._generator import DataGenerator, DataGeneratorParams
from ._keysets import generate_keyset, read_keyset

__all__ = ["DataGenerator", "DataGeneratorParams", "generate_keyset", "read_keyset"]
