"""`rankfill impute`."""

import rankfill
from rankfill._base.options import share
from rankfill._cli.cluster import open_folder
from rankfill._cli.commands import Impute
from rankfill._cli.filled import Filling, chosen_cells, filled_fact, stacked
from rankfill._cli.fitting import fit_facts, fit_table
from rankfill._cli.job import Job, check_outputs, read, wrote
from rankfill._report.wording import Fact


def run(request: Impute) -> list[Fact]:
    """Write the table with its holes filled, or several draws of it."""
    share("level", request.level)
    if request.cells and not request.reading.long:
        raise ValueError("--cells chooses cells of a long file. Give --long too, or leave it out.")
    if request.repair and request.options.robust is False:
        raise ValueError("--repair needs the search that --no-robust turns off. Leave one out.")
    options = request.options.given()
    if request.repair:
        options["robust"] = True
    model = rankfill.LowRankImputer(nonlinear=False if request.linear else "auto", **options)
    with Job() as job:
        if request.cluster:
            parts = job.new_folder(request.output, request.table)
            check_outputs([request.save], [request.table, request.output])
            with open_folder(request, request.reading) as folder:
                facts, habits = folder.fit(model)
                folder.write_filled(model, parts, habits, repair=request.repair)
        else:
            tables = [request.output, request.intervals]
            check_outputs([request.report, request.save], [request.table, request.cells], tables)
            table = read(request.table, request.reading)
            chosen = chosen_cells(table, request.cells, request.reading)
            findings, habits = fit_table(model, table, request.reading)
            facts = _write(request, job, Filling(findings, chosen, habits, request.repair))
        if request.save:
            job.write_model(request.save, model, habits)
    return facts + wrote(request.output, request.intervals, request.save, request.report)


def _write(request: Impute, job: Job, filling: Filling) -> list[Fact]:
    tables = filling.draws(request.draws) if request.draws else [filling.best()]
    fate = " and replaced" if request.repair else "; --repair would replace them"
    facts = [*fit_facts(filling.findings, fate), filled_fact(tables[0])]
    if count := request.draws:
        facts.append(Fact("Draws", f"{count:,}, one below the other", {"draws": count}))
    job.write_report(request.report, filling.findings)
    if request.intervals:
        job.write_table(request.intervals, filling.intervals(request.level))
    job.write_table(request.output, stacked(tables) if request.draws else tables[0])
    return facts
