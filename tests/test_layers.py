"""The imports follow the table in docs/architecture.md."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "rankfill"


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
