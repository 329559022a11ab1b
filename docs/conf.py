"""Sphinx's settings. `make docs` builds the site into site/.

The source folder is the repository's root, so that one link works both there and on the site.
"""

import shutil
from pathlib import Path

from docutils import nodes
from latex2mathml.converter import convert

import rankfill

CONTENTS = {
    "Guides": [
        "guides/impute",
        "guides/effects",
        "guides/predict",
        "guides/spectra",
        "guides/pca",
        "guides/time-series",
        "guides/large-tables",
        "guides/outliers",
        "guides/missing-not-at-random",
        "guides/other-tools",
    ],
    "Reference": [
        "reference/command-line",
        "reference/files",
        "reference/estimators",
        "reference/kinds",
        "reference/formulas",
        "reference/time",
        "reference/model-files",
        "reference/api",
    ],
    "Method": ["method/factor-model", "method/matrix-completion", "method/*"],
    "Benchmarks": ["benchmarks/index", "benchmarks/*"],
    "Project": ["architecture", "../CHANGELOG"],
}

project = html_title = "rankfill"
release = rankfill.__version__
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**"]
exclude_patterns = [".*", "build", "site", "src", "tests"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
smartquotes_action = "D"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

default_role = "code"
add_module_names = False
toc_object_entries_show_parents = "hide"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_param = napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]

html_theme = "furo"
html_copy_source = html_show_copyright = html_use_index = html_domain_indices = False
html_static_path, html_css_files = ["site.css"], ["site.css"]
html_math_renderer = "mathml"
# Summaries would be fetched, which a browser refuses for a site that is opened from the disk.
html_show_search_summary = False
html_search_scorer = str(Path(__file__).with_name("search.js"))


def add_contents(app, name, source):
    """Give the README its navigation here, so that the file stays plain Markdown."""
    if name == root_doc:
        for caption, pages in CONTENTS.items():
            entries = "".join(f"docs/{page}\n" for page in pages)
            source[0] += (
                f"\n```{{toctree}}\n:caption: {caption}\n:glob:\n:hidden:\n\n{entries}```\n"
            )


def write_formula(translator, node):
    """Browsers draw MathML themselves, so the site needs no script or font from elsewhere."""
    display = "block" if isinstance(node, nodes.math_block) else "inline"
    translator.body.append(convert(node.astext(), display=display))
    raise nodes.SkipNode


def add_front_page(app, error):
    """Browsers and servers look for index.html."""
    if error is None:
        shutil.copy(Path(app.outdir, "README.html"), Path(app.outdir, "index.html"))


def setup(app):
    """Register the functions above."""
    app.add_html_math_renderer("mathml", (write_formula, None), (write_formula, None))
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_front_page)
