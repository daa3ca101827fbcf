import pytest
from launching import launch
from support import ROOT


@pytest.mark.slow
def test_ranks_end_cleanly_when_the_machine_is_busy():
    assert "terminate called" not in launch(ROOT / "tests" / "slow_exit.py").ok().err
