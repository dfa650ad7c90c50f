"""Starts a job's due runs."""

from perdure.activities.adapter import adapter
from perdure.core.jobs import FIRE_JOB
from perdure.tools import job_runs

fire_job = adapter(FIRE_JOB)(job_runs.fire)
