import re
from pathlib import Path

README = (Path(__file__).parents[2] / "README.md").read_text()


def test_the_readmes_bug_is_caught_with_the_output_shown(project):
    source, shown = (re.search(f"```{kind}\n(.*?)```", README, re.DOTALL)[1] for kind in ("py", "text"))
    result = project(source)
    result.assert_outcomes(failed=1)
    for line in shown.splitlines():
        assert line in result.stdout.str()
