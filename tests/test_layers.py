"""The imports follow the table in docs/architecture.md."""

import ast
import re
from pathlib import Path

from rankfill._pipeline import CLEANING, MODELLING

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "rankfill"
FRONT_ENDS = ("_cli", "_report", "plot")


def layers():
    text = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (`.*?) \|", text.split("\n## ")[0], re.MULTILINE)
    return {name: depth for depth, row in enumerate(rows) for name in re.findall(r"`(\w+)`", row)}


def imports():
    """Yield each file, its package, and the parts of each name that it takes from rankfill."""
    for path in SOURCE.rglob("*.py"):
        package = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom) and not package.startswith("__"):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    root, *parts = f"{prefix}{alias.name}".split(".")
                    if root == "rankfill" and parts[:1] not in ([package], ["__version__"]):
                        yield path, package, parts


def test_the_table_lists_every_package():
    found = {path.stem for path in SOURCE.iterdir() if path.suffix in ("", ".py")}
    assert layers().keys() == {name for name in found if not name.startswith("__")}


def test_imports_point_down_the_table():
    depth = layers()
    # The package's own names, such as `rankfill.PCR` and `rankfill.load`, come from up to here.
    top = depth["_model_file"]
    upward = [
        (path.name, parts)
        for path, package, parts in imports()
        if depth.get(parts[0] if parts else "", top) <= depth[package]
    ]
    assert upward == []


def test_no_package_imports_anothers_private_names():
    private = [(p.name, parts) for p, _, parts in imports() if any(s[0] == "_" for s in parts[1:])]
    assert private == []


def test_no_stage_imports_another():
    stages = SOURCE / "_stages"
    crossing = [
        (path.name, other)
        for path in stages.rglob("*.py")
        for other in re.findall(r"\b_stages(?:\.| import )(\w+)", path.read_text(encoding="utf-8"))
        if other != path.relative_to(stages).parts[0].removesuffix(".py")
    ]
    assert crossing == []


def test_the_documented_order_of_the_stages_is_the_real_one():
    text = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    section = text.split("\n## The order of a fit")[1].split("\n## ")[0]
    documented = re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE)
    assert documented == [stage.__name__ for stage in CLEANING + MODELLING]


def test_the_front_ends_do_not_import_the_statistical_layers():
    inner = {"_distribution", "_stages", "_validation", "_supervised", "_pipeline"}
    reached = [
        (path.name, parts)
        for path, package, parts in imports()
        if package in FRONT_ENDS and inner.intersection(parts[:1])
    ]
    assert reached == []


def private_uses(source):
    """Yield the lines that reach for a private attribute of anything but `self` or `cls`."""

    def is_other(node):
        return not (isinstance(node, ast.Name) and node.id in ("self", "cls"))

    for node in ast.walk(ast.parse(source)):
        match node:
            # A named tuple's methods are public, in spite of their names.
            case ast.Attribute(attr="_replace" | "_asdict"):
                pass
            case ast.Attribute(owner, name) if re.match("_[^_]|__dict__", name) and is_other(owner):
                yield node.lineno
            case ast.Call(ast.Name("vars"), [owner]) if is_other(owner):
                yield node.lineno
            # A name in a string can go to getattr, also by way of another function.
            case ast.Constant(str(text)) if re.fullmatch(r"_[a-z]\w*", text):
                yield node.lineno


def test_the_front_ends_use_no_private_attribute():
    uses = [
        f"{path.relative_to(SOURCE)}:{line}"
        for package in FRONT_ENDS
        for path in (SOURCE / package).rglob("*.py")
        for line in private_uses(path.read_text(encoding="utf-8"))
    ]
    assert uses == []


def test_private_uses_are_recognised():
    lines = ["model._file = 1", "getattr(m, '_model')", "vars(m)", "m.__dict__", "self.m._fit()"]
    assert sorted(private_uses("\n".join([*lines, "self._x, vars(self), m.rank_"]))) == [
        1,
        2,
        3,
        4,
        5,
    ]


def test_the_top_of_the_package_is_short():
    private = [path for path in SOURCE.iterdir() if path.name.startswith("_")]
    assert len([path for path in private if path.name != "__pycache__"]) <= 20
