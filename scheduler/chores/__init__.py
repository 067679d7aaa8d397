"""The built-in functions, which a job names as cronwise.NAME. Heavy libraries load only when one runs."""

from scheduler.chores.branches import delete_merged_branches
from scheduler.chores.checks import check_disk_space, check_endpoint, check_file_age
from scheduler.chores.database import sweep_records, tidy_database
from scheduler.chores.embeddings import embed_notes
from scheduler.chores.failures import failure_groups, group_failures, resume_crashed_runs
from scheduler.chores.notes import audit_notes, merge_notes, prune_notes
from scheduler.chores.old_files import delete_old_files
from scheduler.chores.processes import sweep_processes
from scheduler.chores.summary import day_summary, roll_up

__all__ = [
    "audit_notes",
    "check_disk_space",
    "check_endpoint",
    "check_file_age",
    "day_summary",
    "delete_merged_branches",
    "delete_old_files",
    "embed_notes",
    "failure_groups",
    "group_failures",
    "merge_notes",
    "prune_notes",
    "resume_crashed_runs",
    "roll_up",
    "sweep_processes",
    "sweep_records",
    "tidy_database",
]
