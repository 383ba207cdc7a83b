"""`make bench`: prints one Markdown table for each part. `make bench ARGS="model sdks"` runs only those."""

import argparse
import importlib
import os
import platform

PARTS = ["model", "sdks", "peers", "scaling", "startup", "explore", "cassettes", "audit"]


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def line(name, ours, other, other_name, unit, ratio, target):
    goal = "" if target is None else f"{target:.3g}" + (" **missed**" if ratio > target else "")
    return (
        f"| {name} | {figure(ours)} {unit} | {other_name} | {figure(other)} {unit} | {ratio:.3g} | {goal} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part", help=f"any of {', '.join(PARTS)}")
    parts = parser.parse_args().parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"Python {platform.python_version()}, {machine}")
    for part in parts:
        module = importlib.import_module(f"{__package__}.{part}")
        print(f"\n## {part}\n\n| Work | Ours | Beside | Theirs | Ratio | Target |\n|---|--:|---|--:|--:|--:|")
        for result in module.measure():
            print(line(**result), flush=True)


if __name__ == "__main__":
    main()
