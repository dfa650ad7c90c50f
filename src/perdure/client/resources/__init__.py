"""The typed resources. Each loads on first use, so that sending a message does not wait for pydantic."""

from typing import TYPE_CHECKING, Generic

from perdure.client.modes import Link, Mode

if TYPE_CHECKING:
    from perdure.client.resources.approvals import Approvals
    from perdure.client.resources.backends import Backends
    from perdure.client.resources.batches import Batches
    from perdure.client.resources.completions import Completions
    from perdure.client.resources.curator import Curator
    from perdure.client.resources.gateway import Gateway
    from perdure.client.resources.jobs import Jobs
    from perdure.client.resources.learned import Learned
    from perdure.client.resources.memory import Memory
    from perdure.client.resources.pairing import Pairing
    from perdure.client.resources.processes import Processes
    from perdure.client.resources.sandboxes import Sandboxes
    from perdure.client.resources.search import Search
    from perdure.client.resources.sessions import Sessions
    from perdure.client.resources.skills import Skills
    from perdure.client.resources.stack import Stack
    from perdure.client.resources.timeline import Timelines
    from perdure.client.resources.tools import Tools
    from perdure.client.resources.usage import Usage
    from perdure.client.resources.workflows import Workflows


class Resources(Generic[Mode]):
    def _link(self) -> Link:
        raise NotImplementedError

    @property
    def approvals(self) -> "Approvals[Mode]":
        from perdure.client.resources.approvals import Approvals

        return Approvals(self._link())

    @property
    def backends(self) -> "Backends[Mode]":
        from perdure.client.resources.backends import Backends

        return Backends(self._link())

    @property
    def batches(self) -> "Batches[Mode]":
        from perdure.client.resources.batches import Batches

        return Batches(self._link())

    @property
    def completions(self) -> "Completions[Mode]":
        from perdure.client.resources.completions import Completions

        return Completions(self._link())

    @property
    def curator(self) -> "Curator[Mode]":
        from perdure.client.resources.curator import Curator

        return Curator(self._link())

    @property
    def gateway(self) -> "Gateway[Mode]":
        from perdure.client.resources.gateway import Gateway

        return Gateway(self._link())

    @property
    def jobs(self) -> "Jobs[Mode]":
        from perdure.client.resources.jobs import Jobs

        return Jobs(self._link())

    @property
    def learned(self) -> "Learned[Mode]":
        from perdure.client.resources.learned import Learned

        return Learned(self._link())

    @property
    def memory(self) -> "Memory[Mode]":
        from perdure.client.resources.memory import Memory

        return Memory(self._link())

    @property
    def pairing(self) -> "Pairing[Mode]":
        from perdure.client.resources.pairing import Pairing

        return Pairing(self._link())

    @property
    def processes(self) -> "Processes[Mode]":
        from perdure.client.resources.processes import Processes

        return Processes(self._link())

    @property
    def sandboxes(self) -> "Sandboxes[Mode]":
        from perdure.client.resources.sandboxes import Sandboxes

        return Sandboxes(self._link())

    @property
    def search(self) -> "Search[Mode]":
        from perdure.client.resources.search import Search

        return Search(self._link())

    @property
    def sessions(self) -> "Sessions[Mode]":
        from perdure.client.resources.sessions import Sessions

        return Sessions(self._link())

    @property
    def skills(self) -> "Skills[Mode]":
        from perdure.client.resources.skills import Skills

        return Skills(self._link())

    @property
    def stack(self) -> "Stack[Mode]":
        from perdure.client.resources.stack import Stack

        return Stack(self._link())

    @property
    def timeline(self) -> "Timelines[Mode]":
        from perdure.client.resources.timeline import Timelines

        return Timelines(self._link())

    @property
    def tools(self) -> "Tools[Mode]":
        from perdure.client.resources.tools import Tools

        return Tools(self._link())

    @property
    def usage(self) -> "Usage[Mode]":
        from perdure.client.resources.usage import Usage

        return Usage(self._link())

    @property
    def workflows(self) -> "Workflows[Mode]":
        from perdure.client.resources.workflows import Workflows

        return Workflows(self._link())
