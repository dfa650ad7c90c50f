"""[stack] and [temporal]: what a worker takes on, and where workflows run.

The database's address may hold a password, so it lives in .env.
"""

from pydantic import Field

from perdure.core.settings.section import Section


class StackSettings(Section):
    max_turns: int = Field(200, ge=1, le=800, description="Turns that one worker runs at a time. The rest queue.")
    backup_before_migration: bool = Field(True, description="Save a backup before an upgrade changes the tables.")


class TemporalSettings(Section):
    address: str = Field("", description="HOST:PORT of your own server; PERDURE_TEMPORAL_ADDRESS overrides it.")
    namespace: str = Field("default", description="Of your own server; PERDURE_TEMPORAL_NAMESPACE overrides it.")
    tls: bool = Field(False, description="Connect with TLS. A certificate or an API key switches it on too.")
    ca_file: str = Field("", description="A PEM file with the authority that signed the server.")
    cert_file: str = Field("", description="The certificate for mutual TLS.")
    key_file: str = Field("", description="The key for mutual TLS.")
    ui: str = Field("", description="The address of your own server's UI, for links.")
    ui_port: int = Field(0, ge=0, le=65535, description="A fixed port for the embedded UI.")
    history_days: int = Field(
        0,
        ge=0,
        le=3650,
        description="Keep ended workflows this long. 0 is 7, and leaves a server of your own as it is.",
    )
    message_titles: bool = Field(False, description="Let a first message's opening words be a workflow's title.")
