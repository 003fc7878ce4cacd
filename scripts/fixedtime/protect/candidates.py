# SPDX-License-Identifier: MIT
"""The policies that are worth trying, the likeliest first."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from fixedtime.find import report
from fixedtime.find.rank import Ranking, Suggestion
from fixedtime.report import printable


@dataclass(frozen=True)
class Candidate:
    suggestions: list[Suggestion]

    @property
    def label(self) -> str:
        return " and ".join(
            printable(each.preset or each.finding.function.label)
            + ", until the reply" * each.until_reply
            for each in self.suggestions
        )

    @property
    def policy(self) -> str:
        return "\n".join(report.policy_lines(self.suggestions)) + "\n"

    @property
    def warnings(self) -> list[str]:
        return list(report.slow_client_warnings(self.suggestions))


def candidates(ranking: Ranking, is_server: bool) -> Iterator[Candidate]:
    """What a first choice leaves lies after its return or in a caller, so each is wider."""
    first = ranking.suggestions
    if first:
        yield Candidate(first)
    if is_server and len(first) == 1:
        (only,) = first
        if not only.until_reply and not only.finding.function.is_coroutine:
            yield Candidate([replace(only, until_reply=True)])
    yield from (Candidate([caller]) for caller in ranking.wider)
