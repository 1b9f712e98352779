"""The milk evaporator with its levels under PI control, driven far enough to show its nonlinearity."""

from dataclasses import replace

from ...subnets import Physics
from .evaporator import evaporator
from .reference import Reference

_RANGES = {"v": (28, 47), "N0": (62, 76)}
_LEVEL, _GAIN, _RESET = 0.8, 8, 0.25  # m, % per m, and % per m per s
_SOLIDS_NOISE = 0.001


def wide_milk(*, dt: float = 10) -> Reference:
    """The inputs are the steam valve `v` and the feed pump `N0`. The product's solids `x3` are measured too."""
    milk = evaporator("milk", dt=dt)
    loops, point = {}, dict(milk.nominal)
    for i in (1, 2, 3):
        loops[f"N{i}"] = Physics(f"reset{i} + {_GAIN} * (L{i} - {_LEVEL})", algebraic=True)
        loops[f"reset{i}"] = Physics(f"{_RESET} * (L{i} - {_LEVEL})")
        point[f"reset{i}"] = point[f"N{i}"]
    plant = milk.model.plant
    model = replace(plant, blocks={**plant.blocks, **loops}).as_designed(point)
    return Reference(
        model,
        nominal=model.steady_state({name: (low + high) / 2 for name, (low, high) in _RANGES.items()}).to_dict(),
        excitation={name: (high - low) / 2 for name, (low, high) in _RANGES.items()},
        noise={**milk.noise, "x3": _SOLIDS_NOISE},
        units={**milk.units, **dict.fromkeys(loops, "%")},
        hold=(60, 400),
        minutes=(210, 90, 210),
    )
