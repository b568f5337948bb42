"""The key `step` of a sweep file: what its cases cover of a model, and what else is known of each step."""

from __future__ import annotations

import math
import unicodedata
from dataclasses import replace
from typing import Any

from ruamel.yaml.nodes import Node

from aclbench.errors import InputError, quote, unknown
from aclbench.model import StepCoverage
from aclbench.own.formulas import Wanted
from aclbench.parsing.nodes import NodeReader, singular
from aclbench.sweep.formulas import formula
from aclbench.sweep.spec import StepFormulas
from aclbench.units import comma_remedy, number_or_nan

_SHARE = "a percentage from 0% to 100%"
_FIGURES = {
    "covers": _SHARE,
    "of": "time, flops or calls",
    "bytes": _SHARE,
    "communication_us": "a number of microseconds",
}
_COUNTS = ("tokens", "weights", "cache")
_KEYS = (*_FIGURES, "lacks", *_COUNTS, "collectives", "notes")
_EXAMPLE = "{covers: 99.2%, of: time, communication_us: 420000}"
_COLLECTIVE = "{name: AllReduce, calls: 2 * L, bytes: 2 * T * H}"


class StepReader(NodeReader):
    def formula(self, node: Node, wanted: Wanted = "whole") -> str:
        text = self.text(node)
        with self.at(node):
            return formula(text, wanted).text

    def conditions(self, node: Node, example: str) -> tuple[tuple[str, str], ...]:
        """Each with its text."""
        return tuple(
            (self.formula(key, "truth"), self.text(value)) for _, key, value in self.pairs(node, example)
        )

    def collective(self, node: Node) -> tuple[str, str, str]:
        given = {name.lower(): value for name, _, value in self.pairs(node, _COLLECTIVE)}
        with self.at(node):
            if given.keys() != {"name", "calls", "bytes"}:
                raise InputError(
                    f"this collective has the keys {', '.join(given)}; write it like {_COLLECTIVE}"
                )
        return self.text(given["name"]), self.formula(given["calls"]), self.formula(given["bytes"])

    def figure(self, step: StepCoverage, name: str, text: str) -> StepCoverage:
        plain = unicodedata.normalize("NFKC", text).strip().lower()
        number = number_or_nan(plain.removesuffix("%") if _FIGURES[name] == _SHARE else plain)
        if name == "of" and plain in ("time", "flops", "calls"):
            return replace(step, of=plain)
        if _FIGURES[name] == _SHARE and plain.endswith("%") and 0 <= number <= 100:
            return (
                replace(step, share=number / 100)
                if name == "covers"
                else replace(step, bytes_share=number / 100)
            )
        if name == "communication_us" and 0 <= number < math.inf:
            return replace(step, communication_us=number)
        remedy = comma_remedy(text, f"write it like step: {_EXAMPLE}")
        raise InputError(f"{name}: {quote(text)} is not {_FIGURES[name]}; {remedy}")

    def step(self, node: Node, base: StepFormulas) -> tuple[StepCoverage, StepFormulas]:
        """Collectives and notes are added to those of `base`."""
        step, given = StepCoverage(), dict[str, Any]()
        for text, key, value in self.pairs(node, _EXAMPLE):
            name = next((own for own in _KEYS if singular(own) == singular(text)), None)
            if name is None:
                with self.at(key):
                    raise unknown("key", text, _KEYS)
            if name == "lacks":
                step = replace(step, lacks=tuple(map(self.text, self.items(value))))
            elif name in _COUNTS:
                given[name] = self.formula(value)
            elif name == "collectives":
                given[name] = (*base.collectives, *map(self.collective, self.items(value)))
            elif name == "notes":
                given[name] = (*base.notes, *self.conditions(value, '{"TP > 1": "It is one card\'s."}'))
            else:
                figure = self.text(value)
                with self.at(key):
                    step = self.figure(step, name, figure)
        return step, replace(base, **given)
