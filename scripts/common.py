"""What the scripts share: finding the program, and running it."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

_BUILT = Path(__file__).resolve().parent.parent / "target" / "release" / "srec-mpi"
BINARY = os.environ.get("SREC_MPI") or (str(_BUILT) if _BUILT.exists() else "srec-mpi")


class RunError(RuntimeError):
    """A job failed or cannot start. The message gives the cause."""


def call_srec(*arguments: object, ranks: int = 1, launcher: str = "mpirun") -> str:
    """Returns the program's output. `-n RANKS` is added to the launcher. With an empty launcher
    the ranks are threads, as one rank always is."""
    command = [BINARY, *map(str, arguments)]
    if launcher and ranks > 1:
        command = [*launcher.split(), "-n", str(ranks), *command]
    elif arguments[0] not in ("generate", "report"):
        command.append(f"--threads={ranks}")
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    except FileNotFoundError:
        raise RunError(f"cannot find {command[0]}; put it on the PATH") from None
    if done.returncode != 0:
        raise RunError(done.stderr.strip().removeprefix("error: "))
    return done.stdout


def run_srec(
    data: Path,
    output: Path,
    settings: dict[str, object],
    ranks: int = 2,
    launcher: str = "mpirun",
    *options: str,
) -> dict[str, Any]:
    """Clusters a data file or a config. Returns the summary, with the command's `wall_seconds`."""
    overrides = [
        f"--set={key}={json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()
    ]
    start = time.perf_counter()
    summary = call_srec(
        data,
        "-o",
        output,
        "--json",
        "--quiet",
        *overrides,
        *options,
        ranks=ranks,
        launcher=launcher,
    )
    return json.loads(summary) | {"wall_seconds": time.perf_counter() - start}


def positive(text: str) -> int:
    """An argparse type."""
    if int(text) < 1:
        raise ValueError
    return int(text)


def exit_on_error(main: Callable[[], None]) -> None:
    """Runs `main`, and turns a failed job or file into one message."""
    try:
        main()
    except (RunError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
