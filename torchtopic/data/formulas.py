"""Formulas as data: formulaic expands the terms, and each factor is held to an allow-list.

Nothing in a formula reaches `eval`. A factor becomes a small tree, which `evaluate` walks.
"""

import ast
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from . import checks
from .variables import find_column

MAX_LENGTH = 5_000  # characters
MAX_COLUMNS = 2_000
MAX_ORDER = 6  # factors in one interaction
MAX_PRODUCTS = 20_000  # formed while expanding, before repeats are dropped
MAX_DEPTH = 200  # brackets or operations within one another; Python's parser takes no more

FUNCTIONS = {
    "I": "positive",
    "log": "log",
    "log1p": "log1p",
    "sqrt": "sqrt",
    "exp": "exp",
    "abs": "absolute",
}
OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.UAdd: "positive",
    ast.USub: "negative",
}
BASES = {"s": ("df", 100), "poly": ("degree", 10)}  # the second argument, and its limit
TRANSFORMS = ("C", "factor", *BASES, *FUNCTIONS)

_LETTER = r"(?:[\w.]|[^\x00-\x7f\s])"  # \w alone leaves out combining marks
_PIECE = re.compile(
    rf"`(?P<quoted>[^`]+)`|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    rf"(?!{_LETTER})|(?P<name>{_LETTER}+)\s*(?P<then>[(=]?)|(?P<sign>[-+*/:^(),\s])|."
)

Tree = str | float | tuple[Any, ...]  # a column, a number, or (a NumPy function's name, *trees)


@dataclass(frozen=True)
class Factor:
    """One of the things that a term multiplies, such as `party`, `log(x)` or `s(year, 5)`."""

    text: str
    form: str  # "column", "C", "arithmetic" or a key of BASES
    tree: Tree
    columns: tuple[str, ...]
    size: int | None = None


@dataclass(frozen=True)
class Formula:
    text: str
    columns: tuple[str, ...]
    factors: tuple[Factor, ...]
    terms: tuple[tuple[int, ...], ...]  # places in `factors`, main effects first


class _Unfit(Exception):
    """Why a formula is refused; `parse` says which formula."""


def parse(name: str, text: str, available: Sequence[Any]) -> Formula:
    """Read a formula whose names are among the columns `available`."""
    from formulaic.errors import FormulaicError

    try:
        if len(text) > MAX_LENGTH:
            raise _Unfit(f"it has over {MAX_LENGTH:,} characters. Pass a matrix instead.")
        masked, columns = _masked(name, text, available)
        terms = _expanded(masked)
        codes = list(dict.fromkeys(code for term in terms for code in term))
        factors = tuple(_factor(code, columns) for code in codes)
        sizes = {code: factor.size or 1 for code, factor in zip(codes, factors, strict=True)}
        if (least := sum(math.prod(map(sizes.__getitem__, term)) for term in terms)) > MAX_COLUMNS:
            raise _Unfit(  # before any spline is learned
                f"it may have at most {MAX_COLUMNS:,} columns, but has {least:,} or more. Lower "
                "the df of s() or the degree of poly(), or use fewer terms."
            )
        reached = {column for factor in factors for column in factor.columns}
        if lost := [column for column in columns if column not in reached]:
            raise _Unfit(
                f"no term is left with {checks.listing(lost)}, since a minus removes terms. "
                "Write a difference as I(a - b)."
            )
    except _Unfit as error:
        cause = str(error)
    except (FormulaicError, SyntaxError):
        cause = "check its brackets, and join its terms with +, as in '~ party + s(year)'."
    except (RecursionError, MemoryError):
        cause = (
            f"it is nested too deeply: the limit is {MAX_DEPTH} brackets or operations within "
            "one another. Compute a new column instead."
        )
    except OverflowError:
        cause = "it holds too large a number."
    else:
        places = tuple(tuple(map(codes.index, term)) for term in terms)
        return Formula(text, tuple(columns), factors, places)
    raise ValueError(f"{name}={text[:200]!r} is not a usable formula: {cause}")


def evaluate(tree: Tree, numbers: Mapping[str, np.ndarray]) -> Any:
    """A factor's values, float64 (D,). What overflows or is undefined is left not finite."""
    if isinstance(tree, tuple):
        with np.errstate(all="ignore"):
            return getattr(np, tree[0])(*(evaluate(branch, numbers) for branch in tree[1:]))
    return numbers[tree] if isinstance(tree, str) else tree


def _masked(name: str, text: str, available: Sequence[Any]) -> tuple[str, list[str]]:
    """The formula with its columns called v0, v1, ..., so that no name means anything to Python."""
    body = text.strip().removeprefix("~")
    pieces = list(_PIECE.finditer(body))
    for piece in pieces:
        if piece[0] == "~":
            raise _Unfit("it takes no left-hand side. Start it with ~, as in '~ party'.")
        if piece.lastgroup is None:
            raise _Unfit(
                f"{piece[0]!r} has no meaning in one. Put backticks around a column's name that "
                "holds it, or compute a new column."
            )
        if piece["then"] == "(" and piece["name"] not in TRANSFORMS:
            raise _Unfit(f"{piece['name']!r} is none of the transforms {', '.join(TRANSFORMS)}.")
    if not pieces:
        raise _Unfit("it is empty. For no covariates, write '~ 1'.")
    steps = ((piece[0] == "(" or piece["then"] == "(") - (piece[0] == ")") for piece in pieces)
    if max(accumulate(steps)) > MAX_DEPTH:
        raise RecursionError

    columns: dict[str, int] = {}
    masked = []
    for piece in pieces:
        if piece["then"]:
            masked.append(piece["name"] + piece["then"])
        elif written := piece["quoted"] or piece["name"]:
            remedy = " In a formula, put backticks around a name with spaces or signs."
            column = str(find_column(name, written, available, remedy))
            masked.append(f" v{columns.setdefault(column, len(columns))} ")
        else:
            masked.append(" " if piece[0].isspace() else piece[0].replace("^", "**"))
    return "".join(masked), list(columns)


def _expanded(masked: str) -> list[tuple[str, ...]]:
    """Each term but the intercept, as the code of its factors."""
    from formulaic.parser import DefaultFormulaParser

    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
    _count_products(parser.get_ast(masked))
    found: Any = parser.get_terms(masked)
    terms = [tuple(factor.expr for factor in term.factors) for term in found.root]
    if ("1",) not in terms:
        raise _Unfit("the intercept is always there. Leave out '- 1' or '0 +'.")
    terms.remove(("1",))
    if len(terms) > MAX_COLUMNS:
        raise _Unfit(
            f"it has {len(terms):,} terms; the limit is {MAX_COLUMNS:,}. Use fewer interactions."
        )
    if any(len(term) > MAX_ORDER for term in terms):
        raise _Unfit(f"an interaction may join at most {MAX_ORDER} factors.")
    return sorted(terms, key=len)


def _count_products(node: Any) -> int:
    """A bound on formulaic's work, which grows exponentially with * and **."""
    count = 0
    # A long sum leans left, and a loop follows it where recursion would run out.
    while hasattr(node, "operator") and node.operator.symbol in "+-":
        count += sum(map(_count_products, node.args[1:]))
        node = node.args[0]
    if not hasattr(node, "operator"):
        count += 1
    elif node.operator.symbol == "**":
        base, power = _count_products(node.args[0]), getattr(node.args[1], "token", "")
        if base == 1 or power not in map(str, range(1, MAX_ORDER + 1)):
            raise _Unfit(
                f"(a + b + c)**n gives interactions up to order n, from 1 to {MAX_ORDER}. "
                "Write a power of a column as I(x**2)."
            )
        count += base ** int(power)
    elif node.operator.symbol in "*:":
        left, right = map(_count_products, node.args)
        count += left * right + (left + right if node.operator.symbol == "*" else 0)
    else:
        raise _Unfit("write a ratio as I(a / b), and b nested within a as a + a:b.")
    if count > MAX_PRODUCTS:
        raise _Unfit(f"it expands to over {MAX_PRODUCTS:,} products. Use fewer interactions.")
    return count


def _factor(code: str, columns: list[str]) -> Factor:
    node = ast.parse(code, mode="eval").body
    text = re.sub(r"\bv(\d+)\b", lambda alias: columns[int(alias[1])], code)
    reached = tuple(dict.fromkeys(columns[int(n)] for n in re.findall(r"\bv(\d+)\b", code)))
    if not reached:
        raise _Unfit(f"{text} holds no column.")
    if isinstance(node, ast.Name):
        return Factor(text, "column", _tree(node, columns), reached)
    if not isinstance(node, ast.Call) or (form := getattr(node.func, "id", "I")) in FUNCTIONS:
        return Factor(text, "arithmetic", _tree(node, columns), reached)
    if form not in BASES:
        if node.keywords or [type(argument) for argument in node.args] != [ast.Name]:
            raise _Unfit(f"{form}() takes one column and nothing else; got {text}.")
        return Factor(reached[0], "C", reached[0], reached)

    keyword, most = BASES[form]
    sizes = [getattr(n, "value", 0) for n in (*node.args[1:], *(k.value for k in node.keywords))]
    if (
        not node.args
        or any(given.arg != keyword for given in node.keywords)
        or len(sizes) not in ((0, 1) if form == "s" else (1,))
        or any(type(size) is not int or not 1 <= size <= most for size in sizes)
    ):
        raise _Unfit(f"write {form}(x, {keyword}) with {keyword} from 1 to {most}; got {text}.")
    return Factor(text, form, _tree(node.args[0], columns), reached, sizes[0] if sizes else None)


def _tree(node: ast.expr, columns: list[str], depth: int = 0) -> Tree:
    """The allow-list: columns, numbers, arithmetic and the functions of one argument."""
    if depth > MAX_DEPTH:
        raise RecursionError
    match node:
        case ast.Name(id=alias) if re.fullmatch(r"v\d+", alias):
            return columns[int(alias[1:])]
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.BinOp(op=op) if type(op) in OPERATORS:
            function, branches = OPERATORS[type(op)], [node.left, node.right]
        case ast.UnaryOp(op=op) if type(op) in OPERATORS:
            function, branches = OPERATORS[type(op)], [node.operand]
        case ast.Call(func=ast.Name(id=called), args=[only], keywords=[]) if called in FUNCTIONS:
            function, branches = FUNCTIONS[called], [only]
        case _:
            raise _Unfit(
                "a transform may hold only columns, numbers, + - * / ** and "
                f"{', '.join(FUNCTIONS)}, each with one argument."
            )
    return (function, *(_tree(branch, columns, depth + 1) for branch in branches))
