"""All that decides one run, and its written form, the token. docs/replay-tokens.md specifies it."""

import re
import zlib
from typing import Literal, NamedTuple, TypeAlias

from .._data.values import brief, wrong_type
from .failures import BadToken

__tracebackhide__ = True

VERSION = 2

Kind: TypeAlias = Literal["c", "b", "i"]
VERBS: dict[Kind, str] = {"c": "choose", "b": "break_anywhere", "i": "interrupt_anywhere"}


class Pick(NamedTuple):
    kind: Kind
    option: int
    """0 is the plain case: the first option, the whole reply, no interrupt."""
    check: int
    """Shows that the test has changed: how many options there were, or a hash of the interrupted line."""


class Switch(NamedTuple):
    """When task number `task` has taken `steps` steps, task number `to` goes next."""

    task: int
    steps: int
    to: int


class Plan(NamedTuple):
    seed: int
    picks: tuple[Pick, ...] = ()
    switches: tuple[Switch, ...] | None = None
    """`None` stands for the seed's own task order."""
    asyncio_tasks: bool = False
    """Whether asyncio's tasks are among those that the switches number, and not its loop."""

    def in_seeds_order(self) -> "Plan":
        return Plan(self.seed, self.picks)


_NUMBER = r"\d{1,12}"
_PICK = rf"([cbi])({_NUMBER})\.({_NUMBER})"
_SWITCH = rf"t({_NUMBER})\.({_NUMBER})\.({_NUMBER})"
_BODY = re.compile(
    rf"v[12]-(?P<seed>n?\d{{1,4000}})(?:-{_PICK})*(?:-(?P<order>[oa])(?:-{_SWITCH})*)?", re.ASCII
)


def write_token(plan: Plan) -> str:
    """It has the oldest version that can hold the plan."""
    fields = ["v2" if plan.asyncio_tasks else "v1", str(plan.seed).replace("-", "n")]
    fields += [f"{kind}{option}.{check}" for kind, option, check in plan.picks]
    if plan.switches is not None:
        fields += [
            "a" if plan.asyncio_tasks else "o",
            *(f"t{task}.{steps}.{to}" for task, steps, to in plan.switches),
        ]
    body = "-".join(fields)
    return f"{body}-{_checksum(body)}"


def read_token(token: object) -> Plan:
    if not isinstance(token, str):
        raise wrong_type("a replay token", "a str", token)
    body, _, checksum = token.strip().rpartition("-")
    version = re.match(r"v(\d{1,6})-", body)
    if version and int(version[1]) > VERSION:
        raise BadToken(
            f"the token {brief(token)} has format version {version[1]}, and this release reads up to version "
            f"{VERSION}. Upgrade trio_llm_harness."
        )
    if (match := _BODY.fullmatch(body)) is None or checksum != _checksum(body):
        raise BadToken(f"the token {brief(token)} is damaged. Copy it again, whole, from the failure report.")
    picks = [Pick(kind, int(option), int(check)) for kind, option, check in re.findall("-" + _PICK, body)]
    switches = [Switch(*map(int, numbers)) for numbers in re.findall("-" + _SWITCH, body)]
    seed, order = int(match["seed"].replace("n", "-")), match["order"]
    return Plan(seed, tuple(picks), tuple(switches) if order else None, asyncio_tasks=order == "a")


def _checksum(body: str) -> str:
    return f"{zlib.crc32(body.encode()):08x}"
