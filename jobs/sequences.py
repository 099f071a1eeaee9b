"""spark-submit [spark options] jobs/sequences.py INPUT --output DIR [options]"""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).resolve().parent.parent))  # for a checkout that is not installed
    from armining.cli import main

    sys.exit(main(["sequences", *sys.argv[1:]]))
