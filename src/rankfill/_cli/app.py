"""The program: it parses a command's options, runs the command, and prints its summary."""

from importlib import import_module
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option, Typer

from rankfill import __version__
from rankfill._cli.commands import COMMANDS
from rankfill._cli.console import explaining_failures, print_summary
from rankfill._cli.options import built, parameters

app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_AsJson = Annotated[bool, Option("--json", metavar="", help="Print the summary as JSON.")]


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"rankfill {__version__}")
        raise Exit


_VERSION = Option(
    "--version", metavar="", callback=_print_version, is_eager=True, help="Print the version."
)


@app.callback()
def _main(version: Annotated[bool, _VERSION] = False) -> None:
    """Imputation, regression and PCA of tables with missing values, or holes. Rows are samples."""


def _register(command: type) -> None:
    name = command.__name__.lower()

    def run(*, as_json: bool, **given: Any) -> None:
        with explaining_failures():
            # Imported only now, so that `--help` loads no numerical library.
            facts = import_module(f"rankfill._cli.{name}").run(built(command, given))
            print_summary(list(facts), as_json=as_json, beside_table=Path("-") in given.values())

    as_json = Parameter("as_json", Parameter.KEYWORD_ONLY, default=False, annotation=_AsJson)
    options = [*parameters(command), as_json]
    run.__signature__ = Signature(options)  # type: ignore[attr-defined]
    run.__annotations__ = {option.name: option.annotation for option in options}
    app.command(name, help=command.__doc__)(run)


for _command in COMMANDS:
    _register(_command)
