"""Three published benchmarks for predictive control. docs/plants.md gives their sources."""

from typing import Literal

from ...subnets import Physics
from ...subnets.errors import require_known
from ..plant import Plant
from .reference import Reference, algebraic


def newell_lee(*, dt: float | str = "1min") -> Reference:
    """The forced-circulation evaporator of Newell and Lee (1989). Its level integrates.

    Product flow F2, steam pressure P100 and cooling water F200 are moved. Feed flow F1, its solids X1 and its
    temperature T1, circulation F3 and the water's temperature T200 are disturbances. UA1 and UA2 can foul.
    """
    blocks = {
        "L2": Physics("(F1 - F4 - F2) / 20"),
        "X2": Physics("(F1 * X1 - F2 * X2) / 20"),
        "P2": Physics("(F4 - F5) / 4"),
        "T2": algebraic("0.5616 * P2 + 0.3126 * X2 + 48.43"),
        "F100": algebraic("UA1 * (F1 + F3) * (0.1538 * P100 + 90 - T2) / 36.6", UA1=0.16),
        "F4": algebraic("(36.6 * F100 - 0.07 * F1 * (T2 - T1)) / 38.5"),
        "F5": algebraic("UA2 * (0.507 * P2 + 55 - T200) / (1 + UA2 / (0.14 * F200)) / 38.5", UA2=6.84),
    }
    # The published 194.7 and 208 are rounded, and would let the level drift.
    inputs = {
        "F2": 2.0,
        "P100": 194.67906,
        "F200": 208.05238,
        "F1": 10.0,
        "X1": 5.0,
        "T1": 40.0,
        "F3": 50.0,
        "T200": 25.0,
    }
    point = inputs | {"L2": 1.0, "X2": 25.0, "P2": 50.5}
    units = {"L2": "m", "X2": "%", "X1": "%"} | {
        n: {"F": "kg/min", "P": "kPa", "T": "°C"}[n[0]] for n in (*inputs, *blocks) if n[0] in "FPT"
    }
    return Reference(
        Plant(blocks, dt=dt, time_unit="min").as_designed(point),
        nominal=point,
        excitation=dict(zip(inputs, (0.15, 12, 30, 0.2, 0.3, 3, 2, 2), strict=True)),
        noise={"L2": 0.005, "X2": 0.05, "P2": 0.05},
        units=units,
        hold=(300, 1200),
        minutes=(600, 300, 300),
        is_balanced=True,
    )


def van_de_vusse(*, dt: float | str = "18s") -> Reference:
    """The van de Vusse reactor of Klatt and Engell, A -> B -> C and 2A -> D, with the numbers of do-mpc's example.

    The dilution rate F and the jacket's heat Qd are moved. The gain from F to the product CB changes sign.
    """
    heat = "(4.2 * r1 - 11 * r2 - 41.85 * r3) / (0.9342 * 3.01)"
    blocks = {
        "CA": Physics("F * (CA0 - CA) - r1 - r3", params={"CA0": 5.1}),
        "CB": Physics("r1 - r2 - F * CB"),
        "TR": Physics(
            f"F * (Tin - TR) - {heat} + kw * 0.215 * (TK - TR) / (0.9342 * 3.01 * 10.01)",
            params={"Tin": 130, "kw": 4032},
        ),
        "TK": Physics("(Qd + kw * 0.215 * (TR - TK)) / (5 * 2)"),
        "r1": algebraic("beta * 1.287e12 * exp(-9758.3 / (TR + 273.15)) * CA", beta=1),
        "r2": algebraic("1.287e12 * exp(-9758.3 / (TR + 273.15)) * CB"),
        "r3": algebraic("9.043e9 * exp(-alpha * 8560 / (TR + 273.15)) * CA^2", alpha=1),
    }
    inputs = {"F": 18.83, "Qd": -4495.7}
    model = Plant(blocks, dt=dt, time_unit="h").as_designed(inputs | {"CA": 1.23, "CB": 0.9, "TR": 134.1, "TK": 129.0})
    return Reference(
        model,
        nominal=model.steady_state(inputs).to_dict(),
        excitation={"F": 12, "Qd": 3000},
        noise={"CA": 0.005, "CB": 0.003, "TR": 0.05, "TK": 0.05},
        units={"F": "1/h", "Qd": "kJ/h", "CA": "mol/L", "CB": "mol/L", "TR": "°C", "TK": "°C"},
        hold=(120, 900),
        minutes=(240, 120, 120),
    )


# The pumps' volts and their cm³/s for each, and the shares that go to the lower tanks.
_TANKS = {"minimum": (3.0, 3.33, 3.35, 0.7, 0.6), "nonminimum": (3.15, 3.14, 3.29, 0.43, 0.34)}


def quadruple_tank(phase: Literal["minimum", "nonminimum"] = "nonminimum", *, dt: float | str = 10) -> Reference:
    """The four tanks of Johansson (2000). Pumps v1 and v2 fill them. Only the lower levels h1 and h2 are measured."""
    require_known([phase], _TANKS, "a phase")
    volts, k1, k2, gamma1, gamma2 = _TANKS[phase]

    def out(tank: int) -> str:
        return f"a{tank} * sqrt(2 * 981 * max(h{tank}, 1e-9))"

    blocks = {
        "h1": Physics(
            f"({out(3)} - {out(1)} + gamma1 * k1 * v1) / 28", params={"a1": 0.071, "gamma1": gamma1, "k1": k1}
        ),
        "h2": Physics(
            f"({out(4)} - {out(2)} + gamma2 * k2 * v2) / 32", params={"a2": 0.057, "gamma2": gamma2, "k2": k2}
        ),
        "h3": Physics(f"((1 - gamma2) * k2 * v2 - {out(3)}) / 28", params={"a3": 0.071}),
        "h4": Physics(f"((1 - gamma1) * k1 * v1 - {out(4)}) / 32", params={"a4": 0.057}),
    }
    inputs = {"v1": volts, "v2": volts}
    model = Plant(blocks, dt=dt).as_designed(inputs | {"h1": 12.5, "h2": 13.0, "h3": 1.5, "h4": 1.5})
    return Reference(
        model,
        nominal=model.steady_state(inputs).to_dict(),
        excitation=dict.fromkeys(inputs, 0.7),
        noise={"h1": 0.03, "h2": 0.03},
        units=dict.fromkeys(inputs, "V") | dict.fromkeys(blocks, "cm"),
        hold=(60, 500),
        minutes=(240, 120, 120),
    )
