"""A stand-in for GitHub's runner, cache and code scanning, as their docs describe them."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import yaml

ACTION = yaml.safe_load((Path(__file__).parents[2] / "action.yml").read_text())
# Like setup-python's outside a hosted runner, it starts only with its library on the path.
PYTHON = f"""#!/bin/bash
[[ ":$LD_LIBRARY_PATH:" == *":${{0%/*/*}}/lib:"* ]] || exit 127
mkdir -p "$3/bin"
for name in python kerneldiff; do
  printf '#!/bin/sh\\nexec {Path(sys.executable).parent}/%s "$@"' $name > "$3/bin/$name"
done
printf '#!/bin/sh' > "$3/bin/pip"
chmod +x "$3"/bin/*
"""


@dataclass
class GitHub:
    folder: Path
    caches: dict[str, Path] = field(default_factory=dict)
    alerts: dict[str, list] = field(default_factory=dict)  # By category.
    takes_uploads: bool = True
    runs: int = 0

    def run(self, workspace, **inputs):
        """The values of the job's contexts, once the Action has run."""
        self.runs += 1
        temporary = self.folder / "runner"
        shutil.rmtree(temporary, ignore_errors=True)
        temporary.mkdir(parents=True)
        given = {name: one["default"] for name, one in ACTION["inputs"].items()} | inputs
        self.values = {f"inputs.{name}": value for name, value in given.items()}
        self.values |= {"runner.temp": str(temporary), "github.run_id": str(self.runs)}
        failed = False
        for step in ACTION["runs"]["steps"]:
            condition = step.get("if", "True")
            if (failed and "always()" not in condition) or not self._evaluate(condition):
                continue
            outputs = self._script(step, workspace) if "run" in step else self._use(step)
            failed |= outputs is None
            own = f"steps.{step.get('id')}"
            self.values[f"{own}.outcome"] = "failure" if outputs is None else "success"
            self.values |= {f"{own}.outputs.{k}": v for k, v in (outputs or {}).items()}
        return {name: self._expand(one["value"]) for name, one in ACTION["outputs"].items()}

    def _evaluate(self, expression):
        code = re.sub(r"\w+(\.[\w-]+)+", lambda name: f"value({name[0]!r})", expression)
        code = re.sub("!(?!=)", "not ", code.replace("&&", "and"))
        names = {"always": lambda: True, "endsWith": str.endswith}
        return eval(code, names | {"value": lambda name: self.values.get(name, "")})

    def _expand(self, text):
        return re.sub(r"\$\{\{ (.*?) \}\}", lambda found: self._evaluate(found[1]), str(text))

    def _script(self, step, workspace):
        temporary = Path(self.values["runner.temp"])
        (output := temporary / "output").write_text("")
        variables = {name: self._expand(text) for name, text in step["env"].items()}
        variables |= {"RUNNER_TEMP": temporary, "GITHUB_OUTPUT": output}
        variables |= {"GITHUB_STEP_SUMMARY": self.folder / "summary"}
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", step["run"]],
            cwd=workspace / self._expand(step.get("working-directory", ".")),
            env=os.environ | variables,
            check=False,
        )
        lines = output.read_text().splitlines()
        return None if done.returncode else dict(line.split("=", 1) for line in lines)

    def _use(self, step):
        given = {name: self._expand(text) for name, text in step["with"].items()}
        action = step["uses"].partition("@")[0].rpartition("/")[2].replace("-", "_")
        return getattr(self, f"_{action}")(given)

    def _setup_python(self, given):
        python = self.folder / "tools/bin/python"
        python.parent.mkdir(parents=True, exist_ok=True)
        python.write_text(PYTHON)
        python.chmod(0o755)
        return {"python-path": str(python)}

    def _save(self, given):
        """A key is written once."""
        if given["key"] not in self.caches:
            self.caches[given["key"]] = store = self.folder / f"cache-{len(self.caches)}.tar"
            pattern, *others = given["path"].split()
            excluded = " ".join(f"--exclude='{other[1:]}'" for other in others)
            subprocess.run(f"tar -cPf {store} {excluded} {pattern}", shell=True, check=True)
        return {}

    def _restore(self, given):
        """The newest entry that the first matching key is a prefix of."""
        prefixes = [given["key"], *given["restore-keys"].split()]
        matches = (k for prefix in prefixes for k in reversed(self.caches) if k.startswith(prefix))
        if key := next(matches, ""):
            subprocess.run(["tar", "-xPf", self.caches[key]], check=True)
        return {"cache-primary-key": given["key"], "cache-matched-key": key}

    def _upload_sarif(self, given):
        if not self.takes_uploads:
            return None
        for run in json.loads(Path(given["sarif_file"]).read_text())["runs"]:
            self.alerts[run["automationDetails"]["id"].rpartition("/")[0]] = run["results"]
        return {}
