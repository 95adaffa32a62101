#!/usr/bin/env bash
# Opt-in, and needs root. Checks the Python package as users install it: from this repository's
# last commit by its git URL, as BERTopic's cluster model, and from a wheel in a bare Debian root.
# The wheel stays in target/wheel/dist.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"
[ "$(id -u)" = 0 ] || { echo "error: making a Debian root needs root; use sudo" >&2; exit 2; }
require "have debootstrap git" debootstrap git
require "python3 -c 'import ensurepip'" python3 python3-venv

unset PYO3_NO_PYTHON PYTHONPATH
export CARGO_TARGET_DIR=$PWD/target/wheel PIP_DISABLE_PIP_VERSION_CHECK=1
project=$PWD dist=$CARGO_TARGET_DIR/dist scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"

cat >moons.py <<'END'
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score
from srec_mpi import SREC, load

X, y = make_moons(20_000, noise=0.05, random_state=0)
model = SREC(2).fit(X)
model.save("model.h5")
assert adjusted_rand_score(y, model.labels_) > 0.99
assert (load("model.h5").predict(X) == model.labels_).all()
assert "libmpi" not in open("/proc/self/maps").read()
END

cat >topics.py <<'END'
import numpy as np
from bertopic import BERTopic
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from srec_mpi import SREC

rng = np.random.default_rng(0)
themes = [["cell", "gene", "tissue"], ["star", "orbit", "comet"], ["bond", "loan", "price"]]
y = rng.integers(3, size=900)
texts = [" ".join(rng.choice(themes[theme], 8)) for theme in y]
embeddings = rng.normal(size=(3, 64))[y] + 0.4 * rng.normal(size=(900, 64))
model = BERTopic(umap_model=PCA(5), hdbscan_model=SREC(3))
topics, _ = model.fit_transform(texts[:800], embeddings[:800])
later, _ = model.transform(texts[800:], embeddings[800:])
assert adjusted_rand_score(y, [*topics, *later]) == 1
assert model.get_topic(topics[0])[0][0] in themes[y[0]]
END

python3 -m venv venv
venv/bin/pip install -q "git+file://$project@$(git -C "$project" rev-parse HEAD)"
venv/bin/python moons.py
echo "ok: installed from a git URL"

# The embeddings are given, so BERTopic needs no language model and no torch.
venv/bin/pip install -q hdbscan pandas plotly pyyaml tqdm
venv/bin/pip install -q --no-deps bertopic
venv/bin/python topics.py
echo "ok: BERTopic's cluster model"

venv/bin/pip install -q 'maturin[patchelf]'
rm -rf "$dist"
(cd "$project" && PATH=$scratch/venv/bin:$PATH maturin build --release --out "$dist")
# The wheel needs a C library as new as this machine's, so the root is the same release.
# shellcheck source=/dev/null
release=$(source /etc/os-release && echo "$VERSION_CODENAME")
debootstrap --variant=minbase --include=python3-venv "$release" root >/dev/null
if find root | grep -E 'lib(mpi|hdf5|openblas)'; then exit 1; fi
inside() { env -i PATH=/usr/bin unshare --fork --pid --net --mount-proc --root=root "$@"; }
venv/bin/pip download -q --only-binary :all: --dest root/wheels "$dist"/*.whl \
    --python-version "$(inside python3 -c 'import platform; print(platform.python_version())')"
cp moons.py root
inside python3 -m venv /venv
inside /venv/bin/pip install -q --no-index --find-links /wheels srec-mpi
inside /venv/bin/python /moons.py
echo "ok: $(basename "$dist"/*.whl) in a root with no MPI, HDF5 or OpenBLAS"
