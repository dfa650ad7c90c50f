"""Starts a job's due runs."""

from perdure.activities.adapter import adapter
from perdure.core.jobs import FIRE_JOB
from perdure.jobs import runs

fire_job = adapter(FIRE_JOB)(runs.fire)
