"""Makes a sampled failure simple: fewer task switches, then plainer picks.

An enumerated failure needs none of this, since the tree reaches its simplest run first.
"""

from collections.abc import Callable, Iterator
from itertools import combinations, pairwise

from .plan import Plan

_FEW = 12


def shrink(plan: Plan, attempt: Callable[[Plan], Plan | None], more: Callable[[], bool]) -> Plan:
    """`attempt` runs a plan. If it fails in the same way, it returns what the run really did."""
    tried = {hash(plan)}
    while True:
        for candidate in _simpler(plan):
            if not more():
                return plan
            if hash(candidate) not in tried:
                tried.add(hash(candidate))
                if (result := attempt(candidate)) is not None and _size(result) < _size(plan):
                    plan = result
                    break
        else:
            return plan


def _size(plan: Plan) -> tuple[int, ...]:
    options = [pick.option for pick in plan.picks]
    return sum(map(bool, options)), -1 if plan.switches is None else len(plan.switches), sum(options)


def _simpler(plan: Plan) -> Iterator[Plan]:
    picks, switches = plan.picks, plan.switches or ()
    for index, pick in enumerate(picks):
        if pick.option:
            yield plan._replace(picks=(*picks[:index], pick._replace(option=0), *picks[index + 1 :]))
    size = len(switches)
    while size:
        for start in reversed(range(0, len(switches), size)):
            yield plan._replace(switches=switches[:start] + switches[start + size :])
        size = size // 2 if size < 4 else (size + 1) // 2
    if len(switches) <= _FEW:
        for count in range(1, min(3, len(switches))):
            yield from (plan._replace(switches=kept) for kept in combinations(switches, count))
    # Going straight to the task that a detour leads to saves a switch.
    for index, (first, second) in enumerate(pairwise(switches)):
        yield plan._replace(
            switches=(*switches[:index], first._replace(to=second.to), *switches[index + 2 :])
        )
    for index, pick in enumerate(picks):
        for option in range(1, min(pick.option, _FEW)):
            yield plan._replace(picks=(*picks[:index], pick._replace(option=option), *picks[index + 1 :]))
