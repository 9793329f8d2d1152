"""A formula with what it learned from a table, and the columns that it makes."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import numpy as np

from . import checks, formulas, room, variables
from .bases import Basis, learn_basis, stored_basis, stored_numbers
from .formulas import BASES, MAX_COLUMNS, Factor, Formula
from .levels import Label, learn_labels, level_numbers, stored_labels
from .variables import subject

if TYPE_CHECKING:
    from pandas import DataFrame, Series

Block = tuple[tuple[int, int], ...]  # a product: each factor's place, and 1 if it drops a level


@dataclass(frozen=True)
class Terms:
    name: str
    formula: Formula
    levels: dict[str, list[Label]]  # of the columns read as factors
    kinds: dict[str, str]  # of the columns read as numbers
    zones: dict[str, str]
    origin: float  # day 0 of every date column, so that their differences keep their meaning
    bases: tuple[Basis | None, ...]  # one for each factor

    @staticmethod
    def learn(name: str, text: str, table: "DataFrame", used: np.ndarray) -> "Terms":
        formula = formulas.parse(name, text, table.columns.tolist())
        if formula.columns and not used.any():
            raise ValueError(
                f"{name} cannot be learned, since no document has tokens. Check that the "
                "column of texts is filled, and relax the filters."
            )
        values = _picked(name, formula, table)
        kinds = _learn_kinds(name, formula, values, used)
        levels = {
            column: _learn_levels(subject(name, column), values[column], used)
            for column in _label_columns(formula, kinds)
        }
        dates = [column for column, kind in kinds.items() if kind == "dates"]
        zones = {column: zone for column in dates if (zone := variables.zone_of(values[column]))}
        starts = [variables.read(name, values[c], zones.get(c))[1][used].min() for c in dates]
        terms = Terms(name, formula, levels, kinds, zones, float(min(starts, default=0)), ())

        numbers = terms._numbers(values, used)
        bases = [
            learn_basis(terms._about(factor), factor, terms._computed(factor, numbers, used)[used])
            if factor.form in BASES
            else None
            for factor in formula.factors
        ]
        return replace(terms, bases=tuple(bases))

    @cached_property
    def blocks(self) -> list[Block]:
        """The products that make the columns, coded so that none repeats what an earlier spans."""
        self._refuse_width([tuple((place, 1) for place in term) for term in self.formula.terms])
        blocks = _coded(self.formula.terms, list(map(self._is_labels, self.formula.factors)))
        self._refuse_width(blocks)
        return blocks

    @cached_property
    def names(self) -> list[str]:
        return [
            ":".join(reversed(parts))
            for block in self.blocks
            for parts in itertools.product(*(self._names(*part) for part in reversed(block)))
        ]

    def factors_by_column(self) -> list[list[Factor]]:
        return [
            [self.formula.factors[place] for place, _ in block]
            for block in self.blocks
            for _ in range(self._width(block))
        ]

    def matrix(self, table: "DataFrame", used: np.ndarray) -> np.ndarray:
        """float64 (D, P). An unused row with unfit values has some that are not finite."""
        shape = len(table), len(self.names)
        room.require(self.name, 24 * math.prod(shape), "Use fewer levels or interactions.")
        values = _picked(self.name, self.formula, table)
        numbers = self._numbers(values, used)
        unfit = np.zeros(len(table), bool)
        for column in numbers.values():
            unfit |= np.isnan(column)

        matrix, start, parts = np.empty(shape), 0, []
        with np.errstate(all="ignore"):
            for factor, basis in zip(self.formula.factors, self.bases, strict=True):
                if self._is_labels(factor):
                    name = factor.columns[0]
                    levels = self.levels[name]
                    found = level_numbers(subject(self.name, name), values[name], used, levels)
                    unfit |= found < 0
                    parts.append(found[:, None] == np.arange(len(levels)))
                else:
                    found = self._computed(factor, numbers, used)
                    unfit |= ~np.isfinite(found)
                    parts.append(found[:, None] if basis is None else basis(found))
            for block in self.blocks:
                product, *others = (parts[place][:, dropped:] for place, dropped in block)
                for part in others:
                    width = part.shape[1] * product.shape[1]
                    product = (part[:, :, None] * product[:, None]).reshape(len(table), width)
                matrix[:, start : start + product.shape[1]] = product
                start += product.shape[1]
        matrix[unfit] = np.nan
        return matrix

    def to_json(self) -> dict[str, Any]:
        return {
            "formula": self.formula.text,
            "levels": {column: list(levels) for column, levels in self.levels.items()},
            "kinds": dict(self.kinds),
            "zones": dict(self.zones),
            "origin": self.origin,
            "bases": [None if basis is None else basis.to_json() for basis in self.bases],
        }

    @staticmethod
    def from_json(name: str, stored: Mapping[str, Any]) -> "Terms":
        kinds, zones = {**stored["kinds"]}, {**stored["zones"]}
        levels = {column: stored_labels(labels) for column, labels in stored["levels"].items()}
        formula = formulas.parse(name, stored["formula"], list(kinds | levels))
        if (
            set(levels) != set(_label_columns(formula, kinds))
            or not _number_columns(formula) <= set(kinds) <= set(formula.columns)
            or any(kind not in variables.KINDS for kind in kinds.values())
            or len(stored["bases"]) != len(formula.factors)
        ):
            raise ValueError(f"the formula {formula.text!r} does not match what was learned")
        for zone in zones.values():
            ZoneInfo(zone)
        bases = tuple(map(stored_basis, formula.factors, stored["bases"]))
        origin = float(stored_numbers(stored["origin"], ()))
        return Terms(name, formula, levels, kinds, zones, origin, bases)

    def _is_labels(self, factor: Factor) -> bool:
        return _is_labels(factor, self.kinds)

    def _about(self, factor: Factor) -> str:
        return f"The term {factor.text} of {self.name}"

    def _numbers(self, values: dict[str, "Series"], used: np.ndarray) -> dict[str, np.ndarray]:
        numbers = {}
        for column, kind in self.kinds.items():
            about, zone = subject(self.name, column), self.zones.get(column)
            found = variables.numbers_of(about, values[column], used, kind, zone)
            numbers[column] = (found - self.origin) / variables.DAY if kind == "dates" else found
        return numbers

    def _computed(
        self, factor: Factor, numbers: dict[str, np.ndarray], used: np.ndarray
    ) -> np.ndarray:
        found = formulas.evaluate(factor.tree, numbers)
        if len(rows := np.flatnonzero(used & ~np.isfinite(found))):
            raise ValueError(
                f"{self._about(factor)} is undefined or infinite in rows {checks.listing(rows)}. "
                "Change the transform, as from log to log1p, or leave those documents out."
            )
        return found

    def _names(self, place: int, dropped: int) -> list[str]:
        factor, basis = self.formula.factors[place], self.bases[place]
        if self._is_labels(factor):
            return [f"{factor.text}[{level}]" for level in self.levels[factor.text][dropped:]]
        if basis is not None:
            return [f"{factor.text}[{number + 1}]" for number in range(basis.width)]
        is_date = factor.form == "column" and self.kinds[factor.text] == "dates"
        return [f"{factor.text} (per day)" if is_date else factor.text]

    def _width(self, block: Block) -> int:
        return math.prod(len(self._names(*part)) for part in block)

    def _refuse_width(self, blocks: list[Block]) -> None:
        total = 0
        for block in blocks:
            if (total := total + self._width(block)) > MAX_COLUMNS:
                term = ":".join(self.formula.factors[place].text for place, _ in block)
                raise ValueError(
                    f"{self.name} may have at most {MAX_COLUMNS:,} columns, but has {total:,} on "
                    f"reaching the term {term}. Use fewer levels or interactions."
                )


def _picked(name: str, formula: Formula, table: "DataFrame") -> dict[str, "Series"]:
    found = variables.find_columns(name, formula.columns, table)
    return {column: table[own] for column, own in zip(formula.columns, found, strict=True)}


def _is_labels(factor: Factor, kinds: Mapping[str, str]) -> bool:
    return factor.form == "C" or (factor.form == "column" and factor.text not in kinds)


def _label_columns(formula: Formula, kinds: Mapping[str, str]) -> list[str]:
    return list(dict.fromkeys(f.text for f in formula.factors if _is_labels(f, kinds)))


def _number_columns(formula: Formula) -> set[str]:
    """Those that a transform needs as numbers."""
    return {c for f in formula.factors if f.form not in ("column", "C") for c in f.columns}


def _learn_kinds(
    name: str, formula: Formula, values: dict[str, "Series"], used: np.ndarray
) -> dict[str, str]:
    computed = _number_columns(formula)
    plain = {factor.text for factor in formula.factors if factor.form == "column"}
    kinds = {}
    for column, series in values.items():
        if column not in computed and (column not in plain or series.dtype.name == "category"):
            continue
        about = subject(name, column)
        if (kind := variables.kind_of(about, series, used)) is None:
            variables.refuse_misread(about, column, series, used)
            if column in computed:
                raise ValueError(
                    f"{about} holds text, but a transform needs numbers or dates. "
                    "Use it as a factor, outside the transform."
                )
        elif kind != "booleans" or column in computed:
            kinds[column] = kind
    return kinds


def _learn_levels(about: str, values: "Series", used: np.ndarray) -> list[Label]:
    labels = learn_labels(about, values, used)
    if len(labels) < 2:
        raise variables.constant(about)
    if len(labels) == used.sum():
        raise ValueError(
            f"{about} has {len(labels):,} levels in {len(labels):,} rows, so it only names the "
            "documents. Leave it out, or group its values."
        )
    return labels


def _coded(terms: Sequence[tuple[int, ...]], is_labels: list[bool]) -> list[Block]:
    """Ask formulaic which factors drop a level, on a stand-in table of bare names."""
    import pandas as pd
    from formulaic import Formula as Spec
    from formulaic.parser import types

    if all(len(term) == 1 for term in terms):
        return [((place, int(is_labels[place])),) for (place,) in terms]
    table = pd.DataFrame(
        {str(i): pd.Categorical([0, 1]) if on else [0.0, 1.0] for i, on in enumerate(is_labels)}
    ).add_prefix("f")
    listed = [types.Term([types.Factor("1", eval_method="literal")])]
    listed += [types.Term(types.Factor(f"f{i}", eval_method="lookup") for i in t) for t in terms]
    made: Any = Spec(listed).get_model_matrix(table, context={}, output="numpy")
    return [
        tuple((int(part.factor.expr[1:]), int(part.reduced)) for part in scoped.factors)
        for term in made.model_spec.structure[1:]
        for scoped in term.scoped_terms
    ]
