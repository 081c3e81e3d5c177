import zlib

import pytest

pytest.register_assert_rewrite("harness", "node_check")

from harness import Cli  # noqa: E402
from node_check import NodeCheck  # noqa: E402


@pytest.fixture
def check(tmp_path, request):
    return NodeCheck(Cli(tmp_path), zlib.crc32(request.node.name.encode()))
