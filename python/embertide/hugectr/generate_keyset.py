"""Writes a keyset. Run it with `python -m`, and the flags of HugeCTR's generate_keyset.py."""

import argparse
import sys

from .._base.messages import printable
from ._keysets import generate_keyset

__all__: list[str] = []


def _main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--src_dir_path", required=True, help="a folder of .parquet files")
    parser.add_argument("--keyset_path", required=True, help="the file to write")
    parser.add_argument("--slot_size_array", type=int, nargs="*", default=[])
    parser.add_argument("--cat_features_pos", type=int, nargs="+", default=range(14, 40))
    parser.add_argument("--int32_keyset", action="store_true")
    options = parser.parse_args()
    try:
        count = generate_keyset(**vars(options))
    except (ValueError, OSError) as error:
        sys.exit(f"embertide: error: {printable(error)}")
    print(f"wrote {count:,} keys to {printable(options.keyset_path)}", file=sys.stderr)


if __name__ == "__main__":
    _main()
