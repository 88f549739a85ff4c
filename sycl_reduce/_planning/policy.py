"""XeTLA's tile policy, on the plane of kept (m) and reduced (n) axes."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from dataclasses import asdict, astuple, dataclass, fields


@dataclass(frozen=True)
class TilePolicy:
    """How a reduction is divided among a device's work-groups and their sub-groups.

    Pass one as `policy=` to override the library's choice. The names are XeTLA's: m counts outputs,
    and n counts places along the reduced axes. Every field is a positive integer.

    Attributes:
        wg_n: How many places along the reduced axes a work-group covers side by side. It must be a
            power of two.
        wg_m: How many outputs a work-group computes.
        k: How many values each of those places takes in one step. A long axis is split between
            steps.
        sg_n: The part of `wg_n` that one sub-group covers. It must divide `wg_n`.
        sg_m: The part of `wg_m` that one sub-group computes. It must divide `wg_m`.

    Example:
        >>> policy = sr.TilePolicy(wg_n=64, wg_m=4, k=32, sg_n=16, sg_m=1)
        >>> print(sr.sum(np.ones((3, 1000)), axis=1, policy=policy))
        [1000. 1000. 1000.]
    """

    wg_n: int
    wg_m: int
    k: int
    sg_n: int
    sg_m: int

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not 0 < operator.index(value) < 1 << 31:
                raise ValueError(f"{name} must be positive and below 2**31, not {value}")
            object.__setattr__(self, name, operator.index(value))

    @staticmethod
    def from_dict(
        request: Mapping[str, int], presets: Iterable[TilePolicy] | None = None
    ) -> TilePolicy:
        """Choose the preset that is nearest to the fields that you ask for.

        The distance is the sum of the fields' absolute differences. The earlier preset wins a tie.

        Args:
            request: The wanted values, by the fields' names. A missing field takes its value from
                `XETLA_PRESETS[1]`.
            presets: The policies to choose from, which are by default `XETLA_PRESETS`.

        Returns:
            One of the presets.

        Example:
            >>> sr.TilePolicy.from_dict({"wg_n": 128, "wg_m": 384, "k": 16})
            TilePolicy(wg_n=128, wg_m=512, k=16, sg_n=32, sg_m=64)
        """
        names = [field.name for field in fields(TilePolicy)]
        if unknown := [name for name in request if name not in names]:
            raise ValueError(f"unknown policy fields {unknown}; the fields are {names}")
        candidates = XETLA_PRESETS if presets is None else tuple(presets)
        if not candidates:
            raise ValueError("there are no presets to choose from")
        wanted = astuple(TilePolicy(**{**asdict(XETLA_PRESETS[1]), **request}))
        return min(
            candidates,
            key=lambda preset: sum(
                abs(a - b) for a, b in zip(astuple(preset), wanted, strict=True)
            ),
        )


XETLA_PRESETS = (
    TilePolicy(256, 256, 32, 32, 64),
    TilePolicy(256, 256, 32, 64, 32),
    TilePolicy(128, 512, 16, 32, 64),
    TilePolicy(512, 128, 16, 64, 32),
    TilePolicy(32, 256, 32, 16, 16),
    TilePolicy(512, 64, 32, 32, 32),
    TilePolicy(64, 64, 32, 16, 8),
)


def sub_groups(policy: TilePolicy) -> tuple[int, int]:
    """How many sub-groups a work-group has along n and along m."""
    if policy.wg_n % policy.sg_n or policy.wg_m % policy.sg_m:
        raise ValueError(f"{policy}: sg_n must divide wg_n, and sg_m must divide wg_m")
    if policy.wg_n.bit_count() != 1:
        raise ValueError(f"{policy}: wg_n must be a power of two")
    return policy.wg_n // policy.sg_n, policy.wg_m // policy.sg_m
