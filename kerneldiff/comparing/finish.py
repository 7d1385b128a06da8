"""What follows a survey: attribution, reproducers and skeletons."""

from typing import TYPE_CHECKING

from kerneldiff.comparing.attribution import attribute
from kerneldiff.comparing.repro import reproduce
from kerneldiff.comparing.side import in_parallel
from kerneldiff.comparing.skeletons import write_skeletons
from kerneldiff.options import Options

if TYPE_CHECKING:
    from kerneldiff.comparing.survey import Survey


def finish(survey: "Survey", options: Options) -> None:
    for study in survey.studies:
        study.findings = in_parallel(attribute, study.findings, options.jobs)
    reproduce(survey.studies, options)
    if options.skeletons is not None:
        write_skeletons(survey, options.skeletons)
