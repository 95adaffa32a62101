"""Progress on `sys.stderr`, which a notebook shows too."""

import sys
import time

# Steps are shown this many seconds apart at the least, so that a log stays short.
INTERVAL = 2.0


class Printer:
    """Prints a line for each phase, and now and then within a long one."""

    def __init__(self) -> None:
        self.start = self.last_line = time.monotonic()
        self.phase = ""

    def __call__(self, phase: str, done: int, steps: int) -> None:
        now = time.monotonic()
        if phase != self.phase or now - self.last_line > INTERVAL:
            self.phase, self.last_line = phase, now
            share = f" {done / steps:.0%}" if done and steps else ""
            print(f"[{now - self.start:7.2f} s] {phase}{share}", file=sys.stderr, flush=True)
