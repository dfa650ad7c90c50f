"""What every resource is built on."""

from collections.abc import Callable, Coroutine, Mapping
from functools import cache, wraps
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from perdure.client.modes import Awaited, Blocking, Link, Mode
from perdure.core.errors import PerdureError

P = ParamSpec("P")
T = TypeVar("T")


class Resource(Generic[Mode]):
    def __init__(self, link: Link) -> None:
        self._connection = link.connection
        self._runner = link.runner

    async def _get(self, answer: type[T], path: str, /, **query: Any) -> T:
        return await self._send(answer, "GET", path, query=query, repeatable=True)

    async def _send(
        self,
        answer: type[T],
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, Any] | None = None,
        repeatable: bool = False,
    ) -> T:
        """The service checks the body, so bad input is always a UsageError."""
        found = await self._connection.request(method, path, _plain(body), query=query, repeatable=repeatable)
        try:
            parsed: T = _adapter(answer).validate_python(found)  # type: ignore[arg-type]
        except ValidationError as error:
            raise PerdureError(
                f"The answer to {method} {path} has a form that this version does not know. "
                "If Perdure was upgraded, restart it: perdure down && perdure up"
            ) from error
        return parsed


def _plain(body: object) -> Any:
    """Text stays as it is, since pydantic would refuse the lone surrogates that a file's name can hold."""
    if isinstance(body, BaseModel):
        return _plain(body.model_dump())
    if isinstance(body, Mapping):
        return {name: _plain(value) for name, value in body.items()}
    if isinstance(body, list | tuple):
        return [_plain(value) for value in body]
    if isinstance(body, str):
        return body
    return to_jsonable_python(body)


@cache
def _adapter(answer: type[Any]) -> TypeAdapter[Any]:
    return TypeAdapter(answer)


class operation(Generic[P, T]):
    """Makes a resource's `async def` method block where the client does."""

    def __init__(self, method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> None:
        self._method = method

    @overload
    def __get__(self, resource: Resource[Awaited], owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...

    @overload
    def __get__(self, resource: Resource[Blocking], owner: type) -> Callable[P, T]: ...

    def __get__(self, resource: Resource[Any] | None, owner: type) -> Callable[..., Any]:
        if resource is None:
            return self._method
        method = MethodType(self._method, resource)
        runner = resource._runner
        if runner is None:
            return method

        @wraps(method)
        def blocking(*args: Any, **kwargs: Any) -> Any:
            return runner.run(method(*args, **kwargs))

        return blocking
