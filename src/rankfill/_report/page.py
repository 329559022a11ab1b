"""One HTML page that needs no other file and no network."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

import rankfill
from rankfill._files.names import listed, quoted
from rankfill._files.table import Table, text_array
from rankfill._report import verdict
from rankfill._report.cells import hole_facts, limit_facts
from rankfill._report.facts import model_facts, table_facts
from rankfill._report.figures import Picture, pictures
from rankfill._report.survey import Survey
from rankfill._report.tables import Grid, grids


def render(
    model: Any, found: Survey, *, label: str | None = None, warnings: Sequence[str] = ()
) -> str:
    """The report on a model that was fitted to `found.table`."""
    logging.getLogger("rankfill").info("Writing the report")
    table = found.table
    filler = model if hasattr(model, "diagnose") else _ordinary_pca(model, table)
    return as_page(
        model,
        found,
        _title(model),
        verdict.quality(model, filler, found),
        [*warnings, *verdict.doubts(model, filler, found)],
        pictures(model, filler, found, label),
        list(grids(model, found)),
    )


def as_page(
    model: Any,
    found: Survey,
    title: str,
    quality: list[str],
    doubts: list[str],
    shown: list[Picture],
    tables: list[Grid],
) -> str:
    """Lay these out, above the figures of the model and the way that the file was read."""
    table = found.table
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rankfill._report", "."), autoescape=True, trim_blocks=True
    )
    return environment.get_template("page.html").render(
        title=title,
        source=Path(table.source).name,
        quality=quality,
        doubts=doubts,
        pictures=shown,
        grids=tables,
        facts=[
            *table_facts(table.n_rows, len(table.numeric), found.share_missing),
            *limit_facts(table),
            *hole_facts(model),
            *(
                fact
                for fact in model_facts(model, bool(found.share_missing or table.limited))
                if fact.text
            ),
        ],
        reading=[*_reading(model, table), *found.where()],
        settings=repr(model),
        version=rankfill.__version__,
    )


def _title(model: Any) -> str:
    if hasattr(model, "cv_r2_"):
        return f"Regression of {listed(model.target_names_)}"
    if hasattr(model, "classes_"):
        return f"Classes of {listed(model.target_names_)}"
    if hasattr(model, "n_nonzero"):
        return "Sparse principal components"
    return "Principal components" if hasattr(model, "components_") else "Filled holes"


def _reading(model: Any, table: Table) -> list[str]:
    sentences = [f"Read as {', '.join(table.decisions)}.", *table.notes]
    roles = [*table.ids, table.group, model.time, *getattr(model, "target_names_", ())]
    noted = " ".join(table.notes)
    if left_out := [n for n in table.carried if n not in roles and quoted(n) not in noted]:
        sentences.append(f"Not in the model: {listed(left_out, 20)}.")
    return sentences


def _ordinary_pca(sparse_model: Any, table: Table) -> Any:
    """The yardstick for a sparse model, which also finds the unusual rows."""
    shared: tuple[str, ...] = ("kinds", "robust", "censored_below", "censored_above", "holes")
    shared += ("center", "scale", "random_state", "n_jobs")
    options = {name: getattr(sparse_model, name) for name in shared}
    model = rankfill.PCA(sparse_model.n_components_, **options)
    model.fit(table.matrix(), groups=table.groups).feature_names_in_ = text_array(table.numeric)
    return model
