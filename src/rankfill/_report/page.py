"""One HTML page that needs no other file and no network."""

import logging
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import jinja2

import rankfill
from rankfill._files.names import listed, quoted
from rankfill._files.table import Table
from rankfill._report import verdict
from rankfill._report.facts import model_facts, table_facts
from rankfill._report.figures import Picture, pictures
from rankfill._report.findings import Findings
from rankfill._report.survey import Survey, absent_facts, limit_facts
from rankfill._report.tables import grids


def render(
    findings: Findings, warnings: list[str], label: str | None = None, first: Iterable[Picture] = ()
) -> str:
    """The report on a fit. The column `label` colours the scores. `first` leads the pictures."""
    logging.getLogger("rankfill").info("Writing the report")
    return as_page(
        findings,
        _title(findings.model),
        quality=list(verdict.quality(findings)),
        caveats=[*warnings, *verdict.caveats(findings)],
        pictures=chain(first, pictures(findings, label)),
        grids=grids(findings),
    )


def as_page(findings: Findings, title: str, **sections: Iterable[Any]) -> str:
    """Lay out the template's sections, above the model's figures and the way the file was read."""
    model, table = findings.model, findings.table
    roles = [*(table.order.columns if table.order else ()), *getattr(model, "target_names_", ())]
    return laid_out(
        title,
        table,
        **sections,
        facts=[
            *table_facts(table.n_rows, len(table.numeric), findings.share_missing),
            *absent_facts(table),
            *limit_facts(table),
            *model_facts(model, findings.fit, findings.needs_fills),
        ],
        reading=reading_of(findings.survey, roles),
        settings=repr(model),
    )


def laid_out(title: str, table: Table, **sections: Any) -> str:
    """Fill the template in. It escapes all text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rankfill._report", "."), autoescape=True, trim_blocks=True
    )
    return environment.get_template("page.html").render(
        sections, title=title, source=Path(table.source).name, version=rankfill.__version__
    )


def _title(model: Any) -> str:
    if hasattr(model, "predict"):
        kind = "Classes" if hasattr(model, "classes_") else "Regression"
        return f"{kind} of {listed(model.target_names_)}"
    if hasattr(model, "n_nonzero"):
        return "Sparse principal components"
    return "Principal components" if hasattr(model, "components_") else "Imputed values"


def reading_of(survey: Survey, roles: Iterable[str | None] = ()) -> Iterator[str]:
    """How the file was read. The columns in `roles` are used, although they are not modelled."""
    table = survey.table
    yield f"Read as {', '.join(table.decisions)}."
    yield from table.notes
    used = [*table.ids, table.group, table.weighted_by, *roles]
    noted = " ".join(table.notes)
    if left_out := [n for n in table.carried if n not in used and quoted(n) not in noted]:
        yield f"Not in the model: {listed(left_out, 20)}."
    yield from survey.where()
