"""`python -m armining` runs the command line."""

from armining.cli import run_console_script

run_console_script()
