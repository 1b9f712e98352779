"""A simulated three-effect falling-film evaporator, on water or skim milk.

It is inspired by the pilot plant of Russell, Bakker and Chaplin (2000), whose equations are not published:
the equations and numbers here are design choices that give a similar behaviour. docs/plants.md lists them.
Inside this file units are SI, with temperatures in °C and pressures in kPa; the flow signals are in L/h.
"""

from typing import Literal, NamedTuple

import jax.numpy as jnp
import numpy as np

from ...subnets import Physics
from ...subnets.arrays import Array
from ...subnets.errors import require_known
from ..plant import Plant
from .reference import Reference

Product = Literal["water", "milk"]

INPUTS = ("v", "N0", "N1", "N2", "N3")
MEASURED = ("Ts", "T1", "T2", "T3", "Tph1", "Tph2", "L1", "L2", "L3", "Q0", "Q1", "Q2", "Q3")
_EFFECTS = (1, 2, 3)
_HOLD_UPS = (*(f"Md{i}" for i in _EFFECTS), *(f"M{i}{j}" for i in _EFFECTS for j in _EFFECTS))
_SOLIDS = (*(name.replace("M", "x") for name in _HOLD_UPS), "x1", "x2", "x3")
STATES = (*MEASURED, *_HOLD_UPS, *_SOLIDS)

LITRES_PER_HOUR = 3.6e6  # in one m³/s
GRAVITY = 9.81
ATMOSPHERE = 101.325
CP_WATER = 4185.0
AMBIENT = 20.0
STEAM_PRESSURE, STEAM_ENTHALPY = 300.0, 2725e3
VALVE = 0.0205  # kg/s, fully open
CHEST_CAPACITY, EFFECT_CAPACITY, PREHEATER_CAPACITY = 5000.0, 7000.0, 2500.0  # J/K
TUBE_AREA = 0.9
CLEAN_U = np.array([2600.0, 2300.0, 2000.0])
LOSS_UA, PREHEATER_UA, CONDENSER_UA = 15.0, 200.0, 400.0
COOLING_FLOW = 0.25  # kg/s
PLATE_AREA, HOLE_AREA = 0.005, 5.5e-5
FILM_TIME, WETTING_MASS = 8.0, 0.01
PIPE_AREA, SEPARATOR_AREA = 2.8e-4, 0.03
PUMP_HEAD = np.array([30.0, 10.0, 10.0, 20.0])  # m, at full speed
PUMP_LIFT = np.array([7.5, 7.5, 7.5, 2.0])
TURBULENT_LOSS = np.array([7e9, 9e8, 1.3e9, 1.8e9])  # s²/m⁵
LAMINAR_LOSS = 500.0  # s/m²
FLOW_TIME = 2.0


def saturation_pressure(temperature: Array) -> Array:
    return jnp.exp(16.3872 - 3885.70 / (temperature + 230.170))


def latent_heat(temperature: Array) -> Array:
    return 1000 * (2501 - 2.30 * temperature - 0.00144 * temperature**2)


def heat_capacity(solids: Array) -> Array:
    return CP_WATER * (1 - solids) + 1790 * solids


def density(solids: Array) -> Array:
    return 1 / ((1 - solids) / 980 + solids / 1500)


def _solids_ratio(solids: Array) -> Array:
    solids = jnp.clip(solids, 0, 0.7)
    return solids / (1 - solids)


def viscosity_ratio(solids: Array, power: float = 1.0) -> Array:
    """The viscosity over that of water, raised to `power`."""
    return jnp.exp(4.5 * power * _solids_ratio(solids))


def boiling_point_elevation(solids: Array, temperature: Array) -> Array:
    """Raoult's law."""
    return 461.5 * (temperature + 273.15) ** 2 / latent_heat(temperature) * jnp.log1p(0.051 * _solids_ratio(solids))


def _joined(*parts: Array) -> Array:
    return jnp.concatenate([jnp.ravel(part) for part in parts])


def _rates(*signals: Array, Tf: Array, x0: Array, Tcw: Array, Rf: Array) -> Array:
    """d/dt of STATES, from STATES and INPUTS. Arrays run over the effects, and then over the film's cells."""
    parts = jnp.split(jnp.stack(signals), np.cumsum([4, 2, 3, 4, 3, 9, 3, 9, 3, 1]))
    T, Tph, level, flow, plate, film, x_plate, x_film, x_pool, valve, speed = parts
    plate, film, x_film = jnp.maximum(plate, 0), jnp.maximum(film, 0).reshape(3, 3), x_film.reshape(3, 3)
    heating, vapour, depth = T[:3], T[1:], jnp.maximum(level, 0)
    x_pumped = _joined(x0, x_pool)
    pumped = density(x_pumped) * flow / LITRES_PER_HOUR

    # The feed meets vapour from effect 2, then from effect 1.
    feed_capacity = pumped[0] * heat_capacity(x0)
    entering = _joined(Tf, Tph[0])
    preheat = feed_capacity * (1 - jnp.exp(-PREHEATER_UA / (feed_capacity + 1e-6))) * (T[2:0:-1] - entering)

    # The distribution plate drains through holes; the millimetre keeps the slope finite when it is empty.
    head = plate / (density(x_plate) * PLATE_AREA)
    drained = density(x_plate) * HOLE_AREA * np.sqrt(2 * GRAVITY) * head / jnp.sqrt(head + 0.001)

    # The film is three mixed cells. Liquid that enters above its boiling point flashes in the first.
    boiling = vapour[:, None] + boiling_point_elevation(x_film, vapour[:, None])
    wetted = jnp.tanh(film / WETTING_MASS) * jnp.tanh(jnp.maximum(0.7 - x_film, 0) / 0.03)
    transfer = 1 / (viscosity_ratio(x_film, 0.3) / CLEAN_U[:, None] + Rf)
    heat = wetted * transfer * TUBE_AREA / 3 * (heating[:, None] - boiling)
    inlet = _joined(Tph[1], T[1:3] + boiling_point_elevation(x_pool[:2], T[1:3]))
    flash = drained * heat_capacity(x_plate) * (inlet - boiling[:, 0])
    boiled = (heat + flash[:, None] * np.array([1.0, 0, 0])) / latent_heat(vapour)[:, None]
    falling = 3 * film / (FILM_TIME * viscosity_ratio(x_film, 1 / 3))
    arriving = jnp.column_stack([drained, falling[:, :2]])

    # Energy, for the steam chest and the three vapour spaces.
    pressure = saturation_pressure(T)
    steam = VALVE * valve / 100 * jnp.sqrt(jnp.maximum(1 - (pressure[0] / STEAM_PRESSURE) ** 2, 0))
    cooling = CP_WATER * COOLING_FLOW
    condensed = cooling * (1 - np.exp(-CONDENSER_UA / cooling)) * (T[3] - Tcw)
    gained = _joined(steam * (STEAM_ENTHALPY - CP_WATER * T[0]), latent_heat(vapour) * boiled.sum(1))
    given = _joined(heat.sum(1), condensed) + _joined(0.0, preheat[::-1], 0.0) + LOSS_UA * (T - AMBIENT)

    # Each pump tends to the flow at which its head meets the friction. An empty pipe gives no suction.
    along = _joined(ATMOSPHERE, pressure[1:], ATMOSPHERE)
    pushed = 1000 * (along[:-1] - along[1:]) / (density(x_pumped) * GRAVITY)
    driving = jnp.maximum(PUMP_HEAD * (speed / 100) ** 2 + pushed + _joined(0.0, level) - PUMP_LIFT, 0)
    friction = LAMINAR_LOSS * viscosity_ratio(x_pumped)
    balanced = 2 * driving / (friction + jnp.sqrt(friction**2 + 4 * TURBULENT_LOSS * driving))
    balanced *= LITRES_PER_HOUR * _joined(1.0, jnp.tanh(depth / 0.05))

    area = PIPE_AREA + (SEPARATOR_AREA - PIPE_AREA) * jnp.clip((level - 1.6) / 0.2, 0, 1) ** 2
    filling = (falling[:, 2] / density(x_film[:, 2]) - flow[1:] / LITRES_PER_HOUR) / area
    x_arriving = jnp.column_stack([x_plate, x_film[:, :2]])
    return _joined(
        (gained - given) / np.array([CHEST_CAPACITY, *[EFFECT_CAPACITY] * 3]),
        (feed_capacity * (entering - Tph) + preheat) / PREHEATER_CAPACITY,
        jnp.where(level > 0, filling, jnp.maximum(filling, 0)),
        (balanced - flow) / FLOW_TIME,
        pumped[:3] - drained,
        arriving - boiled - falling,
        # The small masses keep empty vessels well posed, and leave the steady state where it is.
        pumped[:3] * (x_pumped[:3] - x_plate) / (plate + 0.01),
        (arriving * (x_arriving - x_film) + boiled * x_film) / (film + 0.01),
        falling[:, 2] * (x_film[:, 2] - x_pool) / (density(x_pool) * PIPE_AREA * depth + 0.1),
    )


class _Duty(NamedTuple):
    feed_solids: float
    nominal: tuple[float, ...]
    excitation: tuple[float, ...]


_DUTIES = {
    "water": _Duty(0.0, (50, 65, 80, 81.5, 72.5), (3.5, 2.5, 1, 1, 0.5)),
    "milk": _Duty(0.2, (42, 65, 79, 82, 71.5), (2, 2, 1, 1, 0.5)),
}
# By a signal's first letter: its unit, its sensor's noise, and a rough value from which the plant settles.
_UNITS = {"T": "°C", "L": "m", "Q": "L/h", "M": "kg", "x": "kg/kg", "v": "%", "N": "%"}
_NOISE = {"T": 0.05, "L": 0.01, "Q": 0.5}
_ROUGH = dict(zip(MEASURED, (84, 73, 63, 53, 50, 66, 0.8, 0.8, 0.8, 147, 115, 88, 68), strict=True))


def evaporator(product: Product = "water", *, dt: float = 10) -> Reference:
    """The simulator, sampled every `dt` seconds.

    Its parameters can be disturbed in a closed loop: the feed's temperature `Tf` and solids `x0`, the
    cooling water's temperature `Tcw`, and the fouling resistance `Rf`.
    """
    require_known([product], _DUTIES, "a product")
    duty = _DUTIES[product]
    nominal: dict[str, float] = dict(zip(INPUTS, map(float, duty.nominal), strict=True))
    rough = _ROUGH | dict.fromkeys(_HOLD_UPS, 0.1) | dict.fromkeys(_SOLIDS, duty.feed_solids)
    params = {"Tf": 20.0, "x0": duty.feed_solids, "Tcw": 15.0, "Rf": 0.0}
    block = Physics(_rates, reads=(*STATES, *INPUTS), params=params)
    # Steps of at most a second: the fastest time constant is 0.89 s.
    model = Plant({STATES: block}, dt=dt, substeps=int(np.ceil(dt))).as_designed(rough | nominal)
    return Reference(
        model,
        nominal=model.steady_state(nominal).to_dict(),
        excitation=dict(zip(INPUTS, duty.excitation, strict=True)),
        noise={name: _NOISE[name[0]] for name in MEASURED},
        units={name: _UNITS[name[0]] for name in (*INPUTS, *STATES)},
        hold=(30, 240),
    )
