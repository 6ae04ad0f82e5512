import pytest
from helpers import ROOT, TESTS, torchrun

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "path", [TESTS / "isolated" / "on_two_ranks.py", ROOT / "examples" / "test_two_ranks.py"], ids=lambda p: p.stem
)
def test_on_two_ranks(path):
    assert torchrun("-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", path).count(" passed") == 2


def test_the_run_command_under_torchrun(tmp_path):
    (script := tmp_path / "train.py").write_text(
        "import torch\ntorch.distributed.init_process_group('gloo')\n"
        "model = torch.compile(torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2)))\n"
        "model(torch.ones(3, 2)).sum().backward()\ntorch.distributed.destroy_process_group()\n"
    )
    torchrun("-m", "compilehub", "run", "--report", tmp_path / "report.txt", script)
    for rank in (0, 1):
        text = (tmp_path / f"report.rank{rank}.txt").read_text()
        assert f"(rank {rank})" in text and "inductor: served" in text
