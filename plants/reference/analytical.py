"""A first-principles evaporator as an engineer would write it from the design sheet.

It has the 13 measured states and no others. Against the simulator, it leaves out the hold-up on the plates
and in the films, laminar friction, and all that solids do beyond one set of constant properties. The sheet gives
the geometry, valve, pump curves and heat losses correctly, and one heat-transfer coefficient for all effects.
"""

from ...subnets import Physics
from ...subnets.errors import require_known
from ..plant import Plant
from .evaporator import Product

# Heat capacity (J/kg/K), density (kg/m³) and U (W/m²/K). For milk, those at 30 % solids.
_PROPERTIES = {"water": (4185, 980, 2300), "milk": (3470, 1090, 1300)}
_PUMPS = [(30, 7.5, 7e9), (10, 7.5, 9e8), (10, 7.5, 1.3e9), (20, 2.0, 1.8e9)]  # head, lift, friction


def _pressure(temperature: str) -> str:
    return f"exp(16.3872 - 3885.70 / ({temperature} + 230.170))"


def analytical_evaporator(product: Product = "water") -> Plant:
    """Use `as_designed(log)` for the sheet's parameters, and `fit(log)` to calibrate them."""
    require_known([product], _PROPERTIES, "a product")
    cp, rho, transfer = _PROPERTIES[product]
    mass = f"{rho} / 3.6e6"  # kg/s in one L/h
    heating, entering = {1: "Ts", 2: "T1", 3: "T2"}, {1: "Tph2", 2: "T1", 3: "T2"}
    heat = {i: f"U{i} * 0.9 * ({heating[i]} - T{i})" for i in heating}
    vapour = {i: f"({heat[i]} + Q{i - 1} * {mass} * {cp} * ({entering[i]} - T{i}))" for i in heating}  # W
    feed = f"(Q0 * {mass} * {cp})"  # W/K
    preheat = {i: f"{feed} * (1 - exp(-UAp / {feed})) * ({gap})" for i, gap in ((1, "T2 - 20"), (2, "T1 - Tph1"))}
    steam = f"Kv * v / 100 * sqrt(max(1 - ({_pressure('Ts')} / 300)^2, 0))"
    condenser = "1046 * (1 - exp(-UAc / 1046)) * (T3 - 15)"
    pressures = ["101.325", *(_pressure(f"T{i}") for i in heating), "101.325"]

    blocks = {
        "Ts": Physics(
            f"({steam} * (2725e3 - 4185 * Ts) - {heat[1]} - UAl * (Ts - 20)) / Cs",
            params={"Kv": 0.0205, "Cs": 5000, "UAl": 15, "U1": transfer},
        ),
        "T1": Physics(
            f"({vapour[1]} - {heat[2]} - {preheat[2]} - UAl * (T1 - 20)) / C",
            params={"C": 7000, "U2": transfer},
        ),
        "T2": Physics(f"({vapour[2]} - {heat[3]} - {preheat[1]} - UAl * (T2 - 20)) / C", params={"U3": transfer}),
        "T3": Physics(f"({vapour[3]} - {condenser} - UAl * (T3 - 20)) / C", params={"UAc": 400}),
        "Tph1": Physics(f"({feed} * (20 - Tph1) + {preheat[1]}) / Cph", params={"UAp": 200, "Cph": 2500}),
        "Tph2": Physics(f"({feed} * (Tph1 - Tph2) + {preheat[2]}) / Cph"),
    }
    for i in heating:
        boiled = f"{vapour[i]} / (latent * {mass})"
        blocks[f"L{i}"] = Physics(
            f"(Q{i - 1} - Q{i} - {boiled}) / (3.6e6 * area)", params={"latent": 2.35e6, "area": 2.8e-4}
        )
    for k, (head, lift, friction) in enumerate(_PUMPS):
        pushed = f"1000 * ({pressures[k]} - {pressures[k + 1]}) / ({rho} * 9.81)"
        driving = f"{head} * (N{k} / 100)^2 + {pushed} + {f'L{k}' if k else 0} - z{k}"
        balanced = f"3.6e6 * sqrt(max({driving}, 1e-6) / R{k})"
        blocks[f"Q{k}"] = Physics(f"({balanced} - Q{k}) / 2", params={f"z{k}": lift, f"R{k}": friction})
    return Plant(blocks, dt=10)
