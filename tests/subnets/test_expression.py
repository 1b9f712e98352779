import math
import pickle

import jax
import pytest
from calandria.subnets import StructureError
from calandria.subnets.compiling import float64
from calandria.subnets.expression import Expression
from hypothesis import given
from hypothesis import strategies as st


@float64
def value(text, **values):
    return float(Expression(text)(values))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2 * a^2 + 1e-1", 18.1),
        ("-a^2", -9),
        ("2^-1 + 1.E1", 10.5),
        ("exp(a) / sqrt (b)", math.exp(3) / 2),
        ("max(a, b, 5) + min(a, b) + clip(a, 0, 1)", 9),
        ("where(a > b, 1, 2) + (a <= 3) + (b > 0)", 4),
        ("  a +\n b", 7),
    ],
)
def test_arithmetic(text, expected):
    assert value(text, a=3.0, b=4.0) == pytest.approx(expected)


def test_thousands_of_arguments_compile():
    text = f"max({', '.join(['a'] * 1500 + ['b'] + ['a'] * 1500)})"
    slope = jax.jit(jax.grad(lambda b: Expression(text)({"a": b / 2, "b": b})))
    assert float64(lambda: float(slope(2.0)))() == 1


def test_any_tag_or_reserved_word_can_be_a_name():
    text = "lambda * `FIC-101.PV` + exp + `a^b` * µ"
    assert Expression(text).names == ("lambda", "FIC-101.PV", "exp", "a^b", "µ")
    assert value(text, **{"lambda": 2.0, "FIC-101.PV": 3.0, "exp": 1.0, "a^b": 5.0, "µ": 2.0}) == 17
    assert pickle.loads(pickle.dumps(Expression(text))).names == Expression(text).names


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "a.b",
        "a[0]",
        "(lambda: 1)()",
        "a if b else c",
        "'a'",
        "",
        "exp(a, b)",
        "a +",
        "1j",
        "a\0",
        "+".join("a" * 300),
        "a" * 20_000,
        "(" * 400 + "a" + ")" * 400,
        "9" * 400,
    ],
    ids=lambda text: repr(text[:12]),
)
def test_all_else_is_refused(text):
    with pytest.raises(StructureError, match="equation"):
        Expression(text)


def test_a_misspelt_function_gets_a_suggestion():
    with pytest.raises(StructureError, match="Did you mean 'sqrt'"):
        Expression("sqr(a)")


terms = st.recursive(
    st.sampled_from(["a", "b", "2", "0.5"]),
    lambda inner: st.tuples(inner, st.sampled_from("+-*"), inner).map(lambda parts: "({} {} {})".format(*parts)),
    max_leaves=8,
)


@given(terms)
def test_it_agrees_with_python(text):
    assert value(text, a=1.5, b=-2.0) == pytest.approx(eval(text, {"a": 1.5, "b": -2.0}))
