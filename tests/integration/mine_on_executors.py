"""Like jobs/mine.py, but every stage runs on the executors, even for a small input."""

import sys

from armining import limits
from armining.cli import main

if __name__ == "__main__":
    limits.MAX_DRIVER_STAGE_BYTES = 0
    sys.exit(main(["mine", *sys.argv[1:]]))
