"""The modules keep to the layers in docs/architecture.md."""

import re

from harness import ROOT

SOURCE = ROOT / "src"


def module_of(path):
    return tuple(part for part in path.relative_to(SOURCE).with_suffix("").parts if part != "mod")


def used_paths(text):
    """Each path from `crate` or `super` outside tests and comments, with its braces expanded."""
    text = re.sub(r"//.*", "", text.split("#[cfg(test)]\nmod tests")[0])
    for start, listed in re.findall(
        r"\b((?:crate|super)(?=::)(?:::\w+)*)(?:::\{([^;]*)\};)?", text
    ):
        for name in listed.split(","):
            yield [*start.split("::"), *name.strip().split("::")]


def imports():
    """The files that each file names, the children that it takes items from included."""
    files = {module_of(path): path.read_text() for path in SOURCE.rglob("*.rs")}
    found = {}
    for module, text in files.items():
        children = {(*module, name) for name in re.findall(r"(?<![:\w])(\w+)::", text)}
        found[module] = children & files.keys()
        for path in used_paths(text):
            ups = path.count("super")
            full = (*module[: len(module) - ups], *path[ups:]) if ups else tuple(path[1:])
            found[module].update(sorted(file for file in files if full[: len(file)] == file)[-1:])
    return {module: used - {module} for module, used in found.items() if module[-1] != "tests"}


def test_no_two_files_import_each_other():
    graph = imports()
    assert ("fit", "plan") in graph["fit",] and ("fit", "plan") in graph["fit", "members"]
    assert [(a, b) for a in graph for b in graph[a] if a < b and a in graph.get(b, ())] == []


def test_modules_import_only_from_below_or_from_their_right():
    table = (ROOT / "docs/architecture.md").read_text().split("## Modules")[1]
    cells = re.findall(r"^\| (`.*?) \|", table.split("\n## ")[0], re.M)
    order = re.findall(r"`(\w+)`", " ".join(cells))
    graph = {a: used for a, used in imports().items() if a[0] not in ("lib", "main")}
    assert {module[0] for module in graph} == set(order)
    upwards = [(a, b) for a in graph for b in graph[a] if order.index(b[0]) < order.index(a[0])]
    assert upwards == []
