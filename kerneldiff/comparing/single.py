"""`check`: one release's guards, and its kernels against the oracle."""

from kerneldiff.comparing.pair import require_match
from kerneldiff.comparing.summary import static_report, with_survey
from kerneldiff.comparing.survey import Surveyor
from kerneldiff.model import Report
from kerneldiff.options import Options
from kerneldiff.running.runner import Runner
from kerneldiff.sources.release import Release
from kerneldiff.static.analysis import survey_code
from kerneldiff.static.code import CodeIndex


def check(release: Release, options: Options) -> Report:
    options.progress(f"Reading {release.name} {release.version}")
    code = CodeIndex(release, options)
    result = survey_code(code, options)
    require_match(result.matched, options)
    report = static_report("check", [release], [result], options)
    if options.static:
        return report
    with Runner(options) as runner:
        survey = Surveyor([code], [], options, runner).run()
        return with_survey(report, survey, options, runner.sandbox)
