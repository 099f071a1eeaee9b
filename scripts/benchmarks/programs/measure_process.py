"""measure_process.py REPORT PROGRAM [ARGUMENTS]: write the exit status, seconds and peak bytes as JSON.

On Linux, `ru_maxrss` includes the peak of the parent at the time of `exec`. This small launcher is
therefore the parent, and not the benchmark's worker.
"""

import json
import os
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    report_path, *command = sys.argv[1:]
    start_time = time.perf_counter()
    _, wait_status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    seconds = time.perf_counter() - start_time
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    Path(report_path).write_text(json.dumps([os.waitstatus_to_exitcode(wait_status), seconds, peak_bytes]))
