"""`python -m benchmarks.meter COMMAND...` prints the command's wall seconds and peak bytes.

This is a process of its own because Linux starts a child's peak memory at its parent's.
"""

import resource
import subprocess
import sys
import time

BYTES_PER_UNIT = 1 if sys.platform == "darwin" else 1024

if __name__ == "__main__":
    started = time.perf_counter()
    status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
    seconds = time.perf_counter() - started
    print(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * BYTES_PER_UNIT)
    sys.exit(status)
