"""Reading what checks found."""

from spola.setup.doctor.findings import run_all

_GRAVITY = ("skipped", "ok", "warning", "failed")


def found(*checks):
    """The gravest finding of each name. Whatever is not well must come with a remedy."""
    findings = sorted(run_all(checks, 60), key=lambda finding: _GRAVITY.index(finding.state))
    assert all(finding.remedy for finding in findings if finding.state in ("warning", "failed"))
    assert not any("broke off" in finding.detail for finding in findings), findings
    return {finding.check: finding for finding in findings}


def states(findings):
    return {check: finding.state for check, finding in findings.items()}
