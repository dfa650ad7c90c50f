"""[gateway]: the chat platforms. A platform is on when it has a table; its keys are in .env."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from perdure.core.settings.section import Section


def _as_text(given: Any) -> Any:
    """People write numeric ids without quotes."""
    if isinstance(given, int) and not isinstance(given, bool):
        return str(given)
    return given.strip() if isinstance(given, str) else given


Id = Annotated[str, BeforeValidator(_as_text)]
MAX_FILE_BYTES = 20_000_000
Port = Annotated[int, Field(ge=1, le=65535)]


class PlatformSettings(Section):
    keys: ClassVar[tuple[str, ...]] = ()  # the variables that it needs from .env
    needs: ClassVar[tuple[str, ...]] = ()  # the settings that may not stay empty
    addressable: ClassVar[bool] = True  # whether an account's id is also the id of the private chat with it
    gathers: ClassVar[bool] = True  # whether one message can arrive in several pieces
    file_bytes: ClassVar[int] = MAX_FILE_BYTES  # the largest file that can be sent; 0 if none can

    enabled: bool = Field(True, description="Whether the gateway connects to it.")
    owner: list[Id] = Field([], description="Your own accounts.")
    allow: list[Id] = Field([], description="Accounts that may talk to the agent.")
    groups: list[Id] = Field([], description="Groups in which everyone may talk to it.")
    pairing: bool = Field(True, description="Whether a stranger is offered a pairing code.")

    def canonical(self, account: str) -> str:
        return account

    def file_problem(self, size: int) -> str | None:
        """Why a file of this size cannot be sent, if it cannot."""
        if not self.file_bytes:
            return "this platform takes no files"
        if not 0 < size <= self.file_bytes:
            return f"it has {size:,} bytes, and a file may have 1 to {self.file_bytes:,} here"
        return None


class WebhookSettings(PlatformSettings):
    listen: str = Field("127.0.0.1", description="The address on which the webhook listens.")
    port: Port


class _PhoneNumbers(PlatformSettings):
    def canonical(self, account: str) -> str:
        digits = "".join(each for each in account if each not in "+ ()-.")
        return f"+{digits}" if digits.isdigit() else account.lower()


class Telegram(PlatformSettings):
    keys = ("TELEGRAM_BOT_TOKEN",)
    base_url: str = Field("https://api.telegram.org", description="Or a Bot API server of your own.")


class Discord(PlatformSettings):
    keys = ("DISCORD_BOT_TOKEN",)
    addressable = False
    file_bytes = 10 << 20
    base_url: str = Field("https://discord.com/api/v10", description="The API's address.")
    gateway_url: str = Field("wss://gateway.discord.gg/", description="The websocket's address.")


class Slack(PlatformSettings):
    keys = ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN")
    base_url: str = Field("https://slack.com/api/", description="The API's address.")


class WhatsApp(WebhookSettings, _PhoneNumbers):
    keys = ("WHATSAPP_ACCESS_TOKEN", "WHATSAPP_APP_SECRET", "WHATSAPP_VERIFY_TOKEN")
    needs = ("phone_id",)
    phone_id: Id = Field("", description="The id of the agent's number at Meta.")
    base_url: str = Field("https://graph.facebook.com/v23.0", description="The API's address.")
    port: Port = Field(8651, description="The webhook's port.")


class Signal(_PhoneNumbers):
    needs = ("number",)
    number: Id = Field("", description="The agent's phone number.")
    base_url: str = Field("http://127.0.0.1:8080", description="The address of signal-cli-rest-api.")


class Matrix(PlatformSettings):
    keys = ("MATRIX_ACCESS_TOKEN",)
    needs = ("base_url",)
    addressable = False
    base_url: str = Field("", description="The homeserver's address.")


class Mattermost(PlatformSettings):
    keys = ("MATTERMOST_TOKEN",)
    needs = ("base_url",)
    addressable = False
    base_url: str = Field("", description="The server's address.")


class Email(PlatformSettings):
    keys = ("EMAIL_PASSWORD",)
    needs = ("address", "imap_host", "smtp_host", "authserv_id")
    gathers = False
    address: str = Field("", description="The agent's mail address.")
    user: str = Field("", description="The login, if it is not the address.")
    imap_host: str = Field("", description="The server to read from.")
    imap_port: Port = Field(993, description="Its port.")
    imap_security: Literal["tls", "starttls", "none"] = Field("tls", description="How that connection is encrypted.")
    smtp_host: str = Field("", description="The server to send through.")
    smtp_port: Port = Field(587, description="Its port.")
    smtp_security: Literal["tls", "starttls", "none"] = Field(
        "starttls", description="How that connection is encrypted."
    )
    authserv_id: str = Field("", description="Your mail server's name in Authentication-Results, or its domain.")
    pairing: bool = Field(False, description="Off, since answering every stranger would answer spam.")

    def canonical(self, account: str) -> str:
        return account.lower()


class Sms(WebhookSettings, _PhoneNumbers):
    keys = ("TWILIO_AUTH_TOKEN",)
    needs = ("account_sid", "number", "public_url")
    file_bytes = 0
    account_sid: str = Field("", description="Your Twilio account.")
    number: Id = Field("", description="The agent's phone number.")
    public_url: str = Field("", description="The webhook's address as Twilio calls it, which is part of what it signs.")
    base_url: str = Field("https://api.twilio.com", description="The API's address.")
    port: Port = Field(8652, description="The webhook's port.")
    pairing: bool = Field(False, description="Off, since every answer costs money.")


class DingTalk(PlatformSettings):
    keys = ("DINGTALK_CLIENT_SECRET",)
    needs = ("client_id",)
    file_bytes = 0
    client_id: str = Field("", description="The app's id.")
    base_url: str = Field("https://api.dingtalk.com", description="The API's address.")


class Feishu(WebhookSettings):
    keys = ("FEISHU_APP_SECRET", "FEISHU_ENCRYPT_KEY")
    needs = ("app_id",)
    app_id: str = Field("", description="The app's id.")
    base_url: str = Field("https://open.feishu.cn", description="For Lark, https://open.larksuite.com.")
    port: Port = Field(8653, description="The webhook's port.")


class WeCom(PlatformSettings):
    keys = ("WECOM_SECRET",)
    needs = ("bot_id",)
    file_bytes = 0
    bot_id: str = Field("", description="The bot's id.")
    base_url: str = Field("wss://openws.work.weixin.qq.com", description="The websocket's address.")


class BlueBubbles(WebhookSettings, _PhoneNumbers):
    keys = ("BLUEBUBBLES_PASSWORD", "BLUEBUBBLES_WEBHOOK_SECRET")
    addressable = False
    base_url: str = Field("http://127.0.0.1:1234", description="The server's address.")
    port: Port = Field(8654, description="The webhook's port.")
    wake_word: str = Field("perdure", min_length=1, description="Addresses the agent at the start of a group message.")
    pairing: bool = Field(False, description="Off, since the account is usually a person's own.")


class HomeAssistant(PlatformSettings):
    keys = ("HASS_TOKEN",)
    gathers = False
    file_bytes = 0
    base_url: str = Field("http://homeassistant.local:8123", description="The server's address.")
    notify: str = Field("persistent_notification", description="The notify service that shows replies.")


class VoiceSettings(Section):
    provider: Literal["local", "openai", "off"] = Field(
        "local", description="`local` is faster-whisper, and `openai` any compatible endpoint."
    )
    model: str = Field("", description="By default base for local, and whisper-1 for openai.")
    base_url: str = Field("https://api.openai.com/v1", description="The endpoint's address.")
    key_name: str = Field("", description="The variable with the endpoint's key. By default VOICE_API_KEY.")
    language: str = Field("", description="Such as `de`. By default it is detected.")
    reply: bool = Field(True, description="Whether a voice memo is answered by voice too, once [speech] is set up.")


class GatewaySettings(Section):
    guest_tools: list[str] = Field(
        ["memory", "search", "web_search", "web_extract", "todo", "clarify"],
        description="All that people other than the owner, and groups, may use.",
    )
    guest_backend: str = Field("", description="An isolated backend on which they also get commands and files.")
    forward_approvals_after: float = Field(3, ge=0, description="Seconds before a terminal's approval goes to a chat.")
    gather_seconds: float = Field(2, ge=0, le=30, description="How long to wait for the rest of an album or a paste.")
    acknowledge_after: float = Field(5, ge=0, description="A message behind a turn of this age is told that it waits.")
    thread_sessions: bool = Field(True, description="Whether each thread of a private chat has a session of its own.")
    voice: VoiceSettings = VoiceSettings()

    telegram: Telegram | None = None
    discord: Discord | None = None
    slack: Slack | None = None
    whatsapp: WhatsApp | None = None
    signal: Signal | None = None
    matrix: Matrix | None = None
    mattermost: Mattermost | None = None
    email: Email | None = None
    sms: Sms | None = None
    dingtalk: DingTalk | None = None
    feishu: Feishu | None = None
    wecom: WeCom | None = None
    bluebubbles: BlueBubbles | None = None
    homeassistant: HomeAssistant | None = None

    def platforms(self) -> dict[str, PlatformSettings]:
        """Those that are switched on."""
        return {name: table for name in PLATFORMS if (table := getattr(self, name)) and table.enabled}

    def owner_accounts(self, claimed: bool = False) -> list[tuple[str, str]]:
        """The (platform, account) pairs that these settings make the owner's.

        While there is no owner, either named here or `claimed` by pairing, the only allowed account is the owner's.
        """
        tables = {name: table for name in PLATFORMS if (table := getattr(self, name))}
        named = [(name, table.canonical(each)) for name, table in tables.items() for each in table.owner]
        if named or claimed:
            return named
        allowed = [(name, table.canonical(each)) for name, table in tables.items() for each in table.allow]
        return allowed if len(allowed) == 1 else []


PLATFORMS: dict[str, type[PlatformSettings]] = {
    table.__name__.lower(): table
    for table in (
        *(Telegram, Discord, Slack, WhatsApp, Signal, Matrix, Mattermost),
        *(Email, Sms, DingTalk, Feishu, WeCom, BlueBubbles, HomeAssistant),
    )
}
