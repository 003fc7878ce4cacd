# SPDX-License-Identifier: MIT
"""Sizes all of a section's budgets: its own, and one for each kind of key and each of its steps."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fixedtime.profile import budgets
from fixedtime.system import layouts

MAX_KINDS = 32  # as the policy's parser has it
STEPS = {layouts.FT_KEY_RENEWAL: "renewal", layouts.FT_KEY_FIRST_USE: "first-use"}


@dataclass(frozen=True)
class Work:
    """A section's calls, and how they will be charged."""

    samples: NDArray[np.void]
    kinds: Sequence[str] = ()  # the names that samples["kind"] counts; none for a single budget
    scaled: bool = False
    absorbs: bool = False
    penalty_ns: int = 0
    may_be_late: bool = True

    def fit(self, calls: NDArray[np.bool_], rate: float | None, margin: float) -> budgets.Budget:
        samples = self.samples if calls.all() else self.samples[calls]
        scaled = self.scaled and not (self.kinds and samples["kind"].all())
        return budgets.fit(
            samples, rate, margin, scaled, self.absorbs, self.penalty_ns, self.may_be_late
        )

    def by_kind(self) -> dict[str, NDArray[np.bool_]]:
        """The commonest first. Two processes may have listed one kind twice."""
        counts = np.bincount(self.samples["kind"], minlength=len(self.kinds) + 1)
        totals: Counter[str] = Counter()
        for place, name in enumerate(self.kinds, 1):
            totals[name] += int(counts[place])
        names = np.array(["", *self.kinds])
        return {
            name: (names == name)[self.samples["kind"]]
            for name, count in totals.most_common(MAX_KINDS)
            if count
        }


@dataclass(frozen=True)
class Part:
    """An entry of key_budgets."""

    name: str
    calls: int
    ns: int


@dataclass(frozen=True)
class Plan:
    main: budgets.Budget  # of the commonest calls
    budget_ns: int
    per_unit_ns: int
    parts: list[Part]
    allowed_ns: NDArray[np.float64]  # for each call

    def keys(self) -> dict[str, str]:
        """As the policy spells them."""
        values = {
            "budget": budgets.spell(self.budget_ns),
            "key_budgets": ", ".join(f"{p.name} {budgets.spell(p.ns)}" for p in self.parts),
            "per_unit": budgets.spell(self.per_unit_ns) if self.per_unit_ns else "",
        }
        return {key: value for key, value in values.items() if value}


def _step_ns(base: budgets.Budget, whole: budgets.Budget) -> int:
    """What a step adds. Its calls are few, so it gets at least the headroom of the other calls."""
    alike = base.budget_ns * (whole.median_ns / max(base.median_ns, 1) - 1)
    return budgets.round_up(max(whole.budget_ns - base.budget_ns, alike, budgets.MIN_BUDGET_NS))


def plan(work: Work, rate: float | None, margin: float) -> Plan:
    steps, length = work.samples["key_step"], work.samples["length"].astype(float)
    allowed, rest = np.zeros(len(steps)), np.ones(len(steps), bool)
    parts, fits = [], []
    for name, calls in work.by_kind().items():
        # A program that loads its key for each signature makes no call without a step.
        plain = calls & (steps == 0) if (steps[calls] == 0).any() else calls
        fits.append(base := work.fit(plain, rate, margin))
        parts.append(Part(name, int(calls.sum()), base.budget_ns))
        allowed[calls], rest[calls] = base.budget_ns, False
        for step, suffix in STEPS.items():
            if (stepped := calls & (steps == step)).any():
                ns = _step_ns(base, work.fit(stepped, rate, margin))
                parts.append(Part(f"{name}/{suffix}", int(stepped.sum()), ns))
                allowed[stepped] += ns

    # The section's own budget serves every key that was not met, so it covers all that were.
    budget_ns, per_unit_ns = budgets.round_up(max(1, allowed.max())), int(work.scaled)
    if rest.any():
        fits.append(own := work.fit(rest, rate, margin))
        budget_ns, per_unit_ns = max(budget_ns, own.budget_ns), own.per_unit_ns
        allowed[rest] = budget_ns + per_unit_ns * length[rest]
    return Plan(max(fits, key=lambda fit: fit.used), budget_ns, per_unit_ns, parts, allowed)
