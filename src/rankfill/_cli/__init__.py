"""The command line: a thin layer over the readers, the estimators and the report."""

from rankfill._cli.app import app


def main() -> None:
    """Run `rankfill` with the arguments of this process."""
    app(prog_name="rankfill")
