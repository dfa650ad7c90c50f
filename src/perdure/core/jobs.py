"""What a job's workflow asks for."""

from perdure.core.requests import Activity

JOB = "job"
FIRE_JOB = Activity("fire_job", str, int)
