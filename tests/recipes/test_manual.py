import os
import re
import subprocess
import sys

from support import ROOT, url_with_password


def test_the_manuals_example_runs_as_printed(targets):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.DOTALL)
    environment = os.environ | {"DATABASE_URL": url_with_password(targets["postgres"])}
    done = subprocess.run([sys.executable, "-c", example], env=environment, capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("[('done',)]\n", "")
