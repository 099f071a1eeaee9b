"""spark-submit [spark options] "$(armining --job)" COMMAND [options]

The command line as a script file, which spark-submit requires. An installed package has no jobs/ directory.
"""

from armining.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
