"""A later release of Perdure, made from the checkout."""

import re
import shutil
from pathlib import Path

import perdure


def later_release(folder, version, migration=""):
    """Copies the package into `folder`, and returns the environment in which Python finds that copy."""
    package = shutil.copytree(Path(perdure.__file__).parent, folder / "perdure", dirs_exist_ok=True)
    top = package / "__init__.py"
    top.write_text(re.sub(r'__version__ = ".*"', f'__version__ = "{version}"', top.read_text()))
    if migration:
        (package / "store/migrations/9000_later.sql").write_text(migration)
    return {"PYTHONPATH": str(folder)}
