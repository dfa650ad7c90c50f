"""Starting workflows, and waiting for where they stand."""

from tests.support.stack import until


def start(agent, script, inputs=None, **options):
    return agent.client.workflows.start(script, inputs, directory=str(agent.workspace), **options).workflow


def ended(agent, workflow):
    found = agent.client.workflows.wait(workflow, 150)
    assert found.ended, agent.client.workflows.get(workflow)
    return found


def result_of(agent, script, inputs=None, **options):
    found = ended(agent, start(agent, script, inputs, **options))
    assert found.status == "completed", found.error
    return found.result


def waiting_at(agent, workflow, line):
    def look():
        found = agent.client.workflows.get(workflow)
        return found.status == "waiting" and [each.line for each in found.waits] == [line] and found

    return until(look)
