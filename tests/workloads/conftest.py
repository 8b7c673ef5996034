from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from dse.workloads.reading import read_workload
from dse.workloads.workload import Workload


@pytest.fixture(scope="session")
def read(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., Workload]:
    """Reads content from a file whose name gives nothing away."""
    path: Path = tmp_path_factory.mktemp("workloads") / "sample"

    def read_content(content: str | bytes, **options: Any) -> Workload:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_workload(path, **options)

    return read_content
