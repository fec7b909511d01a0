"""What a check says."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

logger = logging.getLogger(__name__)


class Level(str, Enum):
    OK = "ok"
    WARNING = "warning"
    """It will run, but perhaps not as well as it could."""
    PROBLEM = "problem"


@dataclass(frozen=True)
class Finding:
    level: Level
    subject: str
    text: str
    """Unless all is well: the cause, and after a semicolon the fix."""

    def __str__(self) -> str:
        return f"{self.level.value:8} {self.subject:12} {' '.join(self.text.split())}"

    @property
    def line(self) -> str:
        """For a log or a diagnostic, which shows the level itself."""
        return f"{self.subject}: {self.text}"


def ok(subject: str, text: str) -> Finding:
    return Finding(Level.OK, subject, text)


def warning(subject: str, text: str) -> Finding:
    return Finding(Level.WARNING, subject, text)


def problem(subject: str, text: str) -> Finding:
    return Finding(Level.PROBLEM, subject, text)


def refusal(subject: str, error: Exception) -> Finding:
    """Most errors name their own fix. The rest are about a file."""
    fix = "" if ";" in str(error) else "; repair that file, or change the flag that asks for it"
    return problem(subject, f"{error}{fix}")


def fault(subject: str, text: str, serious: bool) -> Finding:
    return (problem if serious else warning)(subject, text)


def log_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        logger.warning("%s, %s", finding.level.value.capitalize(), finding.line)
