"""Ready-made checks for any agent."""

from .auditor import Auditor, audit
from .checks import select
from .items import audit_tests
from .verdicts import AuditReport, Verdict

__all__ = ["AuditReport", "Auditor", "Verdict", "audit", "audit_tests", "select"]
