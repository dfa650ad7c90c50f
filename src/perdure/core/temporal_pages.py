"""The paths of pages in the Temporal UI."""

from urllib.parse import quote

from perdure.core.ids import is_turn_id
from perdure.core.workflow_names import SESSION_ATTRIBUTE, TURN, workflow_id


def page_of(subject: str, namespace: str, queue: str) -> str:
    """The page of a turn, the list of a session's workflows, or the list of all."""
    if is_turn_id(subject):
        return f"{list_of(namespace)}/{quote(workflow_id(TURN, subject, queue), safe='')}"
    return list_of(namespace, subject and f'{SESSION_ATTRIBUTE}="{subject}"')


def list_of(namespace: str, query: str = "") -> str:
    path = f"/namespaces/{quote(namespace)}/workflows"
    return f"{path}?query={quote(query)}" if query else path
