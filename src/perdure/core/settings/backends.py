"""[backends.NAME]: where commands run."""

import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from perdure.core.secrets import is_secret
from perdure.core.settings.section import STORED, Section, suggest


def _mount(text: str) -> str:
    if not re.fullmatch(r"[/~][^:,]*:/[^:,]*(:r[ow])?", text):
        raise ValueError("a mount is HOST_PATH:SANDBOX_PATH or HOST_PATH:SANDBOX_PATH:ro, with absolute paths")
    return text


def _without_secrets(variables: dict[str, str]) -> dict[str, str]:
    for name, value in variables.items():
        if not (name.isascii() and name.isidentifier()):
            raise ValueError(f"{name!r} is not the name of a variable")
        if is_secret(name, value):
            raise ValueError(f"{name} looks like a secret, and these values are stored with every turn")
    return variables


def _place(text: str) -> str:
    if not text.startswith(("/", "~")):
        raise ValueError(f"{text!r} must start with / or ~")
    return text


Mount = Annotated[str, AfterValidator(_mount)]
Text = Annotated[str, Field(min_length=1, max_length=4096)]
Places = Annotated[list[Annotated[Text, AfterValidator(_place)]], Field(max_length=100)]


class Backend(Section):
    idle_minutes: float = Field(5, gt=0, le=525_600, description="Unused for this long, a sandbox is stopped.")
    keep_days: float = Field(30, gt=0, le=36_500, description="Unused for this long, a sandbox is removed.")


class LocalBackend(Backend):
    kind: Literal["local"] = Field("local", description="Commands run on the machine where the session began.")
    confine: bool = Field(False, description="Run every command and file tool under bubblewrap.")
    network: bool = Field(True, description="If confined: whether commands reach the network.")
    writable: Places = Field([], description="If confined: folders to write to, beside the workspace.")
    readable: Places = Field([], description="If confined: places to read that would be hidden.")
    hidden: Places = Field([], description="If confined: further places to hide.")
    outside: Literal["ask", "never"] = Field("ask", description="If confined: whether a command may ask to leave.")
    sealed_copy: str | None = Field(None, description="Only for a replay: the folder that stands in for the workspace.")

    @field_validator("sealed_copy")
    @classmethod
    def _only_from_a_row(cls, folder: str | None, info: ValidationInfo) -> str | None:
        if folder and info.context != STORED:
            raise ValueError("it is set by `perdure skills test`, and not in config.toml")
        return folder

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.network and not self.confine:
            raise ValueError("network = false needs confine = true")
        return self


class RemoteBackend(Backend):
    env: Annotated[dict[str, str], AfterValidator(_without_secrets)] = Field(
        default_factory=dict, description="Variables for commands. A secret is refused."
    )


class ContainerBackend(RemoteBackend):
    mount_directory: bool = Field(False, description="Use the session's directory on the host as /workspace.")
    mounts: list[Mount] = Field(
        default_factory=list,
        max_length=100,
        description="Folders of the host, each as `~/data:/data` or `~/data:/data:ro`.",
    )
    network: bool = Field(True, description="Whether commands reach the network.")


class DockerBackend(ContainerBackend):
    kind: Literal["docker"] = Field(description="Commands run in a container.")
    image: Text = Field("python:3.12-slim", description="It is pulled if it is missing.")
    cpus: float = Field(2, ge=0.01, description="The cores that it may use.")
    memory_mb: int = Field(4096, ge=16, description="The memory that it may use.")
    processes: int = Field(1024, ge=32, description="The most processes in it.")
    gpus: bool = Field(False, description="Pass the host's GPUs in.")
    user: str = Field("", description="Whom commands run as; by default the image's user.")
    capabilities: list[Text] = Field(default_factory=list, description="Given back after all are dropped.")


class SingularityBackend(ContainerBackend):
    kind: Literal["singularity", "apptainer"] = Field(
        description="Commands run in an Apptainer or Singularity instance."
    )
    image: Text = Field(description="A SIF file, a sandbox folder, or a docker:// address.")
    overlay_mb: int = Field(0, ge=0, description="A writable layer over the image that persists; 0 for none.")
    nv: bool = Field(False, description="Pass NVIDIA GPUs in.")
    userns: bool = Field(False, description="Use a user namespace even where Apptainer could do without.")
    program: str = Field("", description="By default apptainer or singularity, whichever is installed.")


class SshBackend(RemoteBackend):
    kind: Literal["ssh"] = Field(description="Commands run on another machine.")
    host: Text = Field(description="A host name, or an alias from ssh_config.")
    port: int = Field(0, ge=0, le=65535, description="By default as in ssh_config, or 22.")
    user: str = Field("", description="By default as in ssh_config, or your own name.")
    key_file: str = Field("", description="By default as in ssh_config, or the usual keys and ssh-agent.")
    known_hosts: str = Field("", description="By default as in ssh_config, or `~/.ssh/known_hosts`.")
    ssh_config: str = Field("~/.ssh/config", description="The file of OpenSSH's settings to read.")
    workspace: Text = Field("~", description="The folder on the host in which sessions work.")


class CloudBackend(RemoteBackend):
    unattended_minutes: int = Field(
        30, ge=2, le=1440, description="With no word from Perdure for this long, the provider stops the sandbox."
    )


class ModalBackend(CloudBackend):
    kind: Literal["modal"] = Field(description="Commands run in a sandbox at Modal.")
    image: Text = Field("python:3.12-slim", description="An image in a public registry.")
    workspace: Text = Field("/workspace", description="The folder in which sessions work.")
    app: Text = Field("perdure", description="The Modal app that holds the sandboxes.")
    gpu: str = Field("", description="Such as `A100:2`.")
    cpus: float = Field(1, gt=0, description="The cores to reserve.")
    memory_mb: int = Field(2048, ge=128, description="The memory to reserve.")
    network: bool = Field(True, description="Whether commands reach the network.")


class DaytonaBackend(CloudBackend):
    kind: Literal["daytona"] = Field(description="Commands run in a sandbox at Daytona.")
    image: str = Field("", description="An image in your Daytona project; by default Daytona's own.")
    workspace: Text = Field("~/workspace", description="The folder in which sessions work.")


class VercelBackend(CloudBackend):
    kind: Literal["vercel"] = Field(description="Commands run in a sandbox at Vercel.")
    image: str = Field("", description="An image in Vercel's registry; by default Vercel's own.")
    workspace: Text = Field("~/workspace", description="The folder in which sessions work.")
    cpus: int = Field(2, ge=1, le=32, description="The cores to reserve.")


_AnyBackend = (
    LocalBackend | DockerBackend | SingularityBackend | SshBackend | ModalBackend | DaytonaBackend | VercelBackend
)
_KINDS = [kind for each in get_args(_AnyBackend) for kind in get_args(each.model_fields["kind"].annotation)]


def _with_known_kind(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    if "kind" not in given and set(given) - set(LocalBackend.model_fields):
        raise ValueError(f"kind is missing; the choices are {', '.join(_KINDS)}")
    if (kind := given.get("kind", "local")) not in _KINDS:
        raise ValueError(f"unknown kind {kind!r}; {suggest(str(kind), _KINDS)}")
    return given | {"kind": kind}


BackendSettings = Annotated[_AnyBackend, Field(discriminator="kind"), BeforeValidator(_with_known_kind)]
