"""`check`: one release's guards, and its kernels against the oracle."""

from kerneldiff.commands.diff import require_match
from kerneldiff.engine import check_releases, static_report, with_survey
from kerneldiff.model import Report
from kerneldiff.options import Options
from kerneldiff.running import Runner
from kerneldiff.scripts import write_scripts
from kerneldiff.sources import Release
from kerneldiff.static import CodeIndex, survey_code

_FOR_READING = 0.25  # Of a budget. No run waits on the list of sensitive code.


def check_release(release: Release, options: Options) -> Report:
    options.progress(f"Reading {release.name} {release.version}")
    code = CodeIndex(release, options)
    share = 1 if options.static else _FOR_READING
    result = survey_code(code, options, options.after_share_of_rest(share))
    require_match(result.matched, release, options)
    report = static_report("check", [release], [result], options)
    if options.static:
        return report
    with Runner(options) as runner:
        survey = check_releases([code], [], options, runner)
        write_scripts(survey, options)
        return with_survey(report, survey, options, runner.sandbox)
