import os
import subprocess
import sys

import pytest
import torch

pytest.importorskip("numba")

from vidgraph.extractors.optimize.x86.loops.maps import rescale

PROGRAM = """
import torch
from vidgraph.extractors.optimize.x86.loops.maps import rescale
result = torch.empty(1, 16)
rescale(1, torch.ones(1, 16), 2.0, 1.0, result)
(loop,) = rescale._compiled.values()
print(result.sum().item(), bool(loop.stats.cache_hits))
"""


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("steps", [0, 1, 3, 101])
def test_every_step_runs_once_on_any_number_of_threads(threads, count, steps):
    threads(count)
    values = torch.zeros(steps + 1, 32)
    rescale(steps, values, 1.0, 1.0, values)
    assert values.mean(1).tolist() == [1] * steps + [0]


def test_stores_round_and_clip_as_torch_does():
    torch.manual_seed(0)
    values = 200 * torch.randn(50, 16)
    for expected in (values.bfloat16(), values.round().clamp(0, 255).byte()):
        found, back = torch.empty_like(expected), torch.empty_like(values)
        rescale(50, values, 1.0, 0.0, found)
        rescale(50, found, 1.0, 0.0, back)
        assert torch.equal(found, expected) and torch.equal(back, expected.float())


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(("count", "error"), [(1, TypeError), (2, RuntimeError)])
def test_a_tensor_with_gaps_is_refused(threads, count, error):
    threads(count)
    with pytest.raises(error):
        rescale(4, torch.ones(4, 32)[:, ::2], 1.0, 0.0, torch.empty(4, 16))


def test_compiled_code_is_kept_between_runs_and_a_damaged_cache_does_no_harm(tmp_path):
    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-P", "-c", PROGRAM], env=environment)

    assert [run(), run()] == [b"48.0 False\n", b"48.0 True\n"]
    for file in tmp_path.rglob("*.nb?"):
        file.write_bytes(b"")
    assert run() == b"48.0 False\n"
