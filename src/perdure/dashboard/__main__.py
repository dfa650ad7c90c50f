"""What the supervisor runs: `python -m perdure.dashboard [SETTINGS]`. Other settings make it start a new one."""

import sys

from perdure.core import settings
from perdure.core.home import Home
from perdure.core.settings.dashboard import DashboardSettings
from perdure.dashboard.process import run

if __name__ == "__main__":
    home = Home.find()
    if sys.argv[1:]:
        run(home, DashboardSettings.model_validate_json(sys.argv[1]))
    else:
        run(home, settings.load(home).dashboard)
