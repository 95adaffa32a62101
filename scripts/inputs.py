"""The benchmarks' labelled inputs, as uncompressed float32 /X with classes in /y."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from common import call_srec

SHAPES = {"moons": 2, "circles": 3, "streaks": 5, "flower": 13, "sheets": 20}


@dataclass
class Inputs:
    data: Path
    scratch: Path

    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--data",
            type=Path,
            default=Path("data"),
            help="a folder with mnist.h5, usps.h5, pendigits.h5, letters.h5, battery/ and "
            "field/; what it lacks is left out",
        )

    def save(self, name: str, x: np.ndarray, y: np.ndarray) -> Path:
        with h5py.File(self.scratch / f"{name}.h5", "w") as file:
            file["X"], file["y"] = x, y
        return self.scratch / f"{name}.h5"

    def generate(self, shape: str, rows: int, columns: int | None = None) -> Path:
        path = self.scratch / f"{shape}-{rows}-{columns}.h5"
        if not path.exists():
            width = ["--columns", columns] if columns else []
            call_srec("generate", shape, "--rows", rows, "-o", path, *width)
        return path

    def get(self, name: str) -> tuple[Path, int] | None:
        """A set and its k. `flower:5000000` sets a shape's rows, `mnist:7000` thins a real set."""
        base, _, rows = name.partition(":")
        if base in SHAPES:
            return self.generate(base, int(rows or 1_000_000)), SHAPES[base]
        if not (self.data / f"{base}.h5").exists():
            return None
        with h5py.File(self.data / f"{base}.h5") as file:
            x, y = file["X"][...].astype("f4"), file["y"][...]
        if rows:
            kept = np.arange(int(rows)) * (len(y) // int(rows))
            x, y = x[kept], y[kept]
        return self.save(name.replace(":", "-"), x, y), len(np.unique(y))

    def field(self) -> list[tuple[Path, int]]:
        """Real sets as their users prepare them. Class -1 is not scored."""
        sets = []
        for path in sorted(self.data.glob("field/*.h5")):
            with h5py.File(path) as file:
                sets.append((path, len(set(file["y"][...]) - {-1})))
        return sets

    def battery(self) -> list[tuple[Path, int]]:
        """Gagolewski's benchmark suite. Its noise label, 0, becomes -1 and is not scored."""
        sets = []
        for path in sorted(self.data.glob("battery/*.data.gz")):
            name = path.name.removesuffix(".data.gz")
            y = np.loadtxt(path.with_name(f"{name}.labels0.gz"), int) - 1
            sets.append((self.save(name, np.loadtxt(path), y), len(np.unique(y[y >= 0]))))
        return sets
