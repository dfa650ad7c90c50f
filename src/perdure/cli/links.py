"""Links into the Temporal UI."""

from urllib.parse import quote

from perdure.core.home import Home
from perdure.core.ids import is_turn_id
from perdure.core.workflow_names import SESSION_ATTRIBUTE, TURN, workflow_id


def ui_link(home: Home, subject: str = "", base: str | None = None, namespace: str = "default") -> str | None:
    """The page of a turn, the list of a session's workflows, or the list of all. `base` is an external server's UI."""
    base = base or home.service("temporal").get("ui")
    if not base:
        return None
    workflows = f"{base.rstrip('/')}/namespaces/{quote(namespace)}/workflows"
    if is_turn_id(subject):
        return f"{workflows}/{quote(workflow_id(TURN, subject, home.queue()), safe='')}"
    query = f'{SESSION_ATTRIBUTE}="{subject}"'
    return f"{workflows}?query={quote(query)}" if subject else workflows
