"""The files that `--repro` and `--skeletons` ask for."""

from kerneldiff.engine import Survey
from kerneldiff.options import Options
from kerneldiff.scripts.skeletons import write_skeletons
from kerneldiff.scripts.writing import reproduce


def write_scripts(survey: Survey, options: Options) -> None:
    if not survey.interrupted:
        reproduce(survey.results, options)
    elif options.repro:
        survey.notes.append("No reproducers were written, since the run was stopped.")
    if options.skeletons is not None:
        write_skeletons(survey, options.skeletons)
