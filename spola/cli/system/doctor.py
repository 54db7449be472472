"""`spola doctor`"""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from spola.cli import output
from spola.cli.options import AsJson, ConfigFile
from spola.progress import progress

if TYPE_CHECKING:
    from spola.setup.doctor.findings import Finding

_STYLES = {"ok": "", "skipped": "dim", "warning": "yellow", "failed": "red"}
_MARGIN = 24


def doctor(
    timeout: Annotated[float, typer.Option(min=0.1, max=3600, help="Seconds after which a silent check fails.")] = 60,
    config: ConfigFile = None,
    workspace: Annotated[str | None, typer.Option(metavar="NAME", help="Leave out other workspaces' services.")] = None,
    json: AsJson = False,
) -> None:
    """Check everything that can be wrong, and say how to mend it. Nothing is posted or migrated."""
    with progress("Checking") as tell:
        from spola.setup.doctor.examination import examine

        report = examine(config, workspace, timeout, tell)
    if json:
        output.as_json(report.findings)
    else:
        several = len({finding.workspace for finding in report.findings} - {None}) > 1
        for finding in report.findings:
            _show(finding, several)
        counts = Counter(finding.state for finding in report.findings)
        summary = f"{counts['failed']} failed, {counts['warning']} warned, {counts['ok']} ok."
        output.say(f"\n{summary}" + ("" if report.exit_code else " Spola is ready."), "bold")
    raise typer.Exit(report.exit_code)


def _show(finding: Finding, with_workspace: bool) -> None:
    words = ": ".join(filter(None, (finding.workspace if with_workspace else None, finding.subject, finding.detail)))
    output.hanging(f"{finding.state:<9}{finding.check}".ljust(_MARGIN), words, _STYLES[finding.state])
    if finding.remedy:
        output.hanging("→ ".rjust(_MARGIN), finding.remedy)
