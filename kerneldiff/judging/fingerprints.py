"""A name for a finding that outlasts line shifts, reformatting and new releases."""

import hashlib
import json

from kerneldiff.model import Change, Divergence, Hazard

LENGTH = 16


def fingerprint(finding: Divergence | Change | Hazard) -> str:
    """Users keep these in their configuration: what goes into one must never change.

    Like edits in one function share a fingerprint.
    """
    if isinstance(finding, Divergence):
        parts = ["divergence", finding.entry, finding.dtype, finding.pass_, finding.verdict]
    elif isinstance(finding, Change):
        code = ["".join((text or "").split()) for text in (finding.before, finding.after)]
        parts = ["change", finding.family, finding.action, finding.path, finding.function, *code]
    else:
        parts = ["hazard", finding.entry, finding.path, finding.operation]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:LENGTH]
