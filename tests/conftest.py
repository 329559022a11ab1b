from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real tables, which is not part of the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real tables are not in ../shared/data")
    return folder
