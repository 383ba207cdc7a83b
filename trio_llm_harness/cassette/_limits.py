"""What a cassette may cost to load."""

MOST_BYTES = 128 * 2**20
"""The most that a file may hold, on disk or with its compression and its YAML aliases undone."""
MOST_DEPTH = 200


class CassetteError(ValueError):
    """A file that cannot be read as a cassette. It names the file, and the interaction if there is one."""


class Budget:
    """The bytes that a file may still grow by."""

    def __init__(self) -> None:
        self.left = MOST_BYTES

    def spend(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            raise CassetteError(
                f"it is over the limit of {MOST_BYTES >> 20} MiB, which counts compressed data and "
                "YAML aliases at their full size. Split it into several files."
            )
