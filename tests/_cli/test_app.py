"""What holds for the command line as a whole."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import rankfill
from rankfill import _cli
from rankfill._files.output import Output

HEAVY = {"numpy", "scipy", "sklearn", "numba", "pandas", "matplotlib", "dask", "jinja2", "pyarrow"}


@pytest.mark.parametrize(
    "words", [["--help"], ["fit", "--help"], ["regress", "--help"], ["--version"]], ids=" ".join
)
def test_help_imports_no_heavy_library(words):
    command = [sys.executable, "-X", "importtime", "-m", "rankfill", *words]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert imported & HEAVY == set()
    assert "rankfill" in done.stdout


def test_version(run):
    assert run("--version").stdout == f"rankfill {rankfill.__version__}\n"


def test_demo_beats_both_baselines_and_writes_a_report(run):
    found = run("demo --json")
    for rival in ("HSVT", "mean imputation"):
        assert found["rankfill"]["rmse"] < found[rival]["rmse"]
        assert found["rankfill"]["fill_rmse"] < found[rival]["fill_rmse"]
    assert os.listdir() == ["rankfill-demo.html"]
    assert "<figure>" in Path("rankfill-demo.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("inspect gone.csv", "gone.csv: There is no such file"),
        ("fit table.csv -t yield -o m", "no column 'yield' for --target"),
        ("fit table.csv -t site --numeric site -o m", "'Orléans' in line 2"),
        ("fit table.csv -t y -o table.csv", "also an input"),
        ("fit table.csv -t y -o m --report m", "also another output"),
        ("fit table.csv -t y -o nowhere/m", "folder does not exist"),
        ("fit table.csv -t y -o .", "Name a file"),
        ("fit table.csv -t y -o -", "standard output"),
        ("fit table.csv -t y -o m --report -", "standard output"),
        ("fit table.csv -t y -o m -k 50", "--components 50"),
        ("fit table.csv -t y -o m --method magic", "--method 'magic'"),
        ("fit table.csv -t y -o m --drop a,b,c,d,e,f,g,h", "no numeric column is left"),
        ("predict table.csv new.csv -o p.csv", "table.csv"),
        ("predict gone.model new.csv -o p.csv", "gone.model"),
        ("predict gone.model new.csv -o p.csv --level 90", "--level 90"),
        ("impute table.csv -o out.doc", "End it in .csv"),
        ("impute table.csv -o out.csv --cells new.csv", "Give --long too"),
        ("pca table.csv -o table.csv", "Name a folder"),
        ("pca table.csv -o out --nonzero many", "--nonzero takes"),
        ("pca table.csv -o out --nonzero 50", "--nonzero 50"),
        ("pca table.csv -o out --nonzero 2 --noise 1", "takes no --noise"),
        ("pca table.csv -o out --label colour", "no column 'colour' for --label"),
    ],
)
@pytest.mark.usefixtures("table")
def test_bad_input_gives_one_message_and_writes_nothing(run, line, message):
    before = sorted(os.listdir())
    result = run(line, status=2)
    assert message in result.stderr.splitlines()[-1]
    assert result.stderr.count("Error:") == 1
    assert result.stdout == ""
    assert sorted(os.listdir()) == before


@pytest.mark.usefixtures("table")
def test_ctrl_c_while_writing_leaves_all_earlier_output(run, monkeypatch):
    for name in ("out.csv", "page.html"):
        Path(name).write_text("earlier")
    before = sorted(os.listdir())

    def interrupted(self):
        yield slice(0, 5)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Output, "chunks", interrupted)
    # A process started in the background inherits "ignore".
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert "Stopped" in run("impute table.csv -o out.csv --report page.html", status=130).stderr
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert Path("out.csv").read_text() == Path("page.html").read_text() == "earlier"
    assert sorted(os.listdir()) == before


def test_any_text_prints_safely_in_an_ascii_terminal(tmp_path):
    (path := tmp_path / "t.csv").write_text("T °C,\x1b]0;title\a\n1,2\n,3\n4,5\n", encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "-m", "rankfill", "inspect", path],
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        check=True,
    )
    assert rb"T \xb0C" in done.stdout
    assert b"\x1b" not in done.stdout + done.stderr


@pytest.fixture
def main(monkeypatch, run, table):
    """Run the program as its script does, and return the exit status."""

    def main(line):
        monkeypatch.setattr(sys, "argv", ["rankfill", *line.split()])
        with pytest.raises(SystemExit) as stop:
            _cli.main()
        return stop.value.code

    earlier = signal.getsignal(signal.SIGTERM)
    yield main
    signal.signal(signal.SIGTERM, earlier)


def test_sigterm_leaves_no_half_written_file(main, monkeypatch):
    def terminated(self):
        yield slice(0, 5)
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Output, "chunks", terminated)
    before = sorted(os.listdir())
    assert main("impute table.csv -o out.csv --save model") == 143
    assert sorted(os.listdir()) == before


def test_patterns_are_not_expanded_to_files_on_windows(main, monkeypatch):
    asked = {}
    monkeypatch.setattr(_cli, "app", lambda **options: sys.exit(asked.update(options)))
    main("inspect table.csv --columns *")
    assert asked["windows_expand_args"] is False


@pytest.mark.usefixtures("table")
@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet"])
def test_a_failed_write_names_the_file(run, monkeypatch, name):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    message = run(f"impute table.csv -o {name} --save model", status=2).stderr.splitlines()[-1]
    assert message == "Error: model: it cannot be written: No space left on device."
    assert f"Error: {name}: it cannot" in run(f"impute table.csv -o {name}", status=2).stderr
