"""The Python package shares its process: with signals, BLAS, threads and workers."""

import os
import subprocess
import sys

import pytest
from harness import ROOT

PRELUDE = """
import multiprocessing, os, signal, threading, time
import numpy as np
from sklearn.datasets import make_blobs

X = make_blobs(6000, 8, centers=4, random_state=0)[0]

def fit(seed=0):
    from srec_mpi import SREC
    return SREC(6, random_state=seed, n_jobs=2, settings={"cluster.members": 4}).fit(X)
"""


def run_python(folder, body):
    """Runs `body` as a new process's main code."""
    lines = "".join(f"{line}\n" for line in body.splitlines())
    (folder / "main.py").write_text(f"{PRELUDE}\nif __name__ == '__main__':{lines}")
    done = subprocess.run(
        [sys.executable, "main.py"],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(ROOT / "python")},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stderr) == (0, "")


def test_signal_handlers_and_blas_threads_stay_as_they_were(tmp_path):
    body = """
    from threadpoolctl import threadpool_info, threadpool_limits

    def signals():
        lines = [line for line in open("/proc/self/status") if line[:6] in ("SigIgn", "SigCgt")]
        # The C library takes signals 32 and 33 for itself when a thread starts.
        masks = [int(line.split()[1], 16) & ~(3 << 31) for line in lines]
        return masks, [signal.getsignal(number) for number in signal.valid_signals()]

    def pools():
        return {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}

    before, numpys = signals(), pools()
    import srec_mpi
    assert numpys.items() <= pools().items()
    with threadpool_limits(3):
        counts = pools()
        fit().save("model.h5")
        srec_mpi.load("model.h5").predict(X[:1])
        assert (signals(), pools()) == (before, counts)
    """
    run_python(tmp_path, body)


def test_ctrl_c_stops_a_fit_while_other_threads_run(tmp_path):
    body = """
    from srec_mpi import SREC
    signal.signal(signal.SIGINT, signal.default_int_handler)
    model = fit()
    labels, threads = model.labels_, len(os.listdir("/proc/self/task"))
    # This would take many minutes. The timer's thread needs the GIL to send the signal.
    slow = {"cluster.members": 200, "cluster.anchors": 20_000, "cluster.exact_search": True}
    rows = np.random.default_rng(0).normal(size=(100_000, 40))
    timer = threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT])
    timer.start()
    try:
        model.set_params(settings=slow).fit(rows)
        raise SystemExit("the fit ended")
    except KeyboardInterrupt:
        timer.join()
    assert (model.predict(X) == labels).all() and (fit().labels_ == labels).all()
    time.sleep(0.2)
    assert len(os.listdir("/proc/self/task")) <= threads
    """
    run_python(tmp_path, body)


def test_two_threads_fit_predict_and_pickle_at_once(tmp_path):
    body = """
    import copy
    from concurrent.futures import ThreadPoolExecutor
    alone = [fit(seed) for seed in range(2)]
    with ThreadPoolExecutor(2) as pool:
        for one, other in zip(alone, pool.map(fit, range(2))):
            assert (one.confidence_ == other.confidence_).all()
        for predict in (other.predict, lambda rows: copy.deepcopy(other).predict(rows)):
            parts = pool.map(predict, np.split(X, 10))
            assert (np.concatenate(list(parts)) == one.labels_).all()
    """
    run_python(tmp_path, body)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_fit_after_their_parent_has(tmp_path, start):
    body = f"""
    model = fit()
    with multiprocessing.get_context({start!r}).Pool(2) as pool:
        for own in pool.map(fit, [0, 0]):
            assert (own.predict(X) == model.labels_).all()
        assert (pool.apply(model.predict, [X]) == model.labels_).all()
    """
    run_python(tmp_path, body)
