"""Check that the memory use and the time per frame of a long, full-size `generate` run stay constant.

python benchmarks/long_run.py [--frames N] [OPTION OF GENERATE ...]
"""

import argparse
import tempfile
from pathlib import Path

from inputs import GENERATE_COMMAND
from measure import profile_by_quarter


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--frames", type=int, default=2000)
    arguments, generate_arguments = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as output_directory:
        command = [*GENERATE_COMMAND, *generate_arguments, "--frames", arguments.frames, "--out", output_directory]
        print(profile_by_quarter(command, Path(output_directory, "frames"), arguments.frames))


if __name__ == "__main__":
    main()
