"""Only the client knows the service's routes."""

import ast
from pathlib import Path

import perdure

SOURCE = Path(perdure.__file__).parent
WAYS_IN = ("cli", "slash", "acp", "dashboard", "gateway", "migrate", "research")
# These speak the platforms' own APIs, and the Temporal UI's.
EXEMPT = (SOURCE / "gateway/platforms", SOURCE / "dashboard/temporal_ui.py")


def routes_in(file):
    strings = [node.value for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Constant)]
    return [text for text in strings if isinstance(text, str) and "/v1/" in text]


def test_no_way_in_names_a_route_of_the_service():
    files = [file for package in WAYS_IN for file in (SOURCE / package).rglob("*.py")]
    files = [file for file in files if not any(map(file.is_relative_to, EXEMPT))]
    assert {str(file): routes_in(file) for file in files if routes_in(file)} == {}


def test_the_search_for_routes_finds_those_of_the_client():
    assert {"/v1/jobs", "/v1/jobs/"} <= set(routes_in(SOURCE / "client/resources/jobs.py"))
