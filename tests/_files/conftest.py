import pytest

from rankfill._files.options import ReadOptions
from rankfill._files.reader import read_table


@pytest.fixture
def read(tmp_path):
    """Read text or bytes through a file, with reading options as keywords."""

    def read(content, *, targets=(), features=None, **options):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadOptions(**options), targets=targets, features=features)

    return read
