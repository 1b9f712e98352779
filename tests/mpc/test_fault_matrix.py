"""A short run of benchmarks/fault_matrix.py."""

import pytest
from fault_matrix import FAULTS, clean, judged
from true_plants import drum, nets


@pytest.fixture(scope="module", params=["first order", "drum level", "13 nets"])
def rig(request):
    case = {
        "first order": lambda: request.getfixturevalue("first_order_case"),
        "drum level": drum,
        "13 nets": lambda: nets(model=request.getfixturevalue("water_nets")),
    }[request.param]()
    return case, case.controller()


@pytest.mark.parametrize("kind", FAULTS)
def test_no_fault_hurts_the_true_plant(rig, kind):
    result = judged(*rig, kind, seed=0, is_blind=list(FAULTS).index(kind) % 2 == 0)
    assert result["largest change"] <= 1 + 1e-9
    assert result["largest bump"] <= 3
    assert not result["forbidden writes"]
    assert not result.get("unnamed")
    assert result.get("travel", 0) <= 3
    assert result.get("offset", 0) < 1


def test_load_steps_raise_no_alarm(rig):
    result = clean(rig[0], 1000)
    assert (result["sensor alarms"], result["steps not on"]) == (0, 0)
