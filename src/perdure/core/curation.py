"""What the curator's workflows and activities say to each other. These names are stored in workflow histories."""

from perdure.core.requests import Activity, Children

CURATION = "curation"
CURATOR = "curator"
# The argument of a scheduled curation. Any other only finishes the runs that have rows already.
SCHEDULED = "scheduled"

DUE_CURATOR_RUNS = Activity("due_curator_runs", str, Children)
CURATE = Activity("curate", str, int)
