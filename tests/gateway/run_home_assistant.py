"""Starts Home Assistant with only its API and notifications, so that it looks for no devices and calls no cloud."""

import asyncio
import json
import sys
from datetime import timedelta
from pathlib import Path

from homeassistant import auth, bootstrap, config_entries, core, loader, setup
from homeassistant.components.network import util


async def main(folder, port):
    util.async_get_source_ip = lambda _: "127.0.0.1"  # it would otherwise probe the route to a public address
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    users = {}
    for name in ("bot", "user", "stranger"):
        user = await hass.auth.async_create_user(name, group_ids=["system-admin"])
        lasting = {"token_type": "long_lived_access_token", "access_token_expiration": timedelta(days=1)}
        refresh = await hass.auth.async_create_refresh_token(user, client_name=name, **lasting)
        users[name] = {"id": user.id, "token": hass.auth.async_create_access_token(refresh)}
    Path(folder, "users.json").write_text(json.dumps(users))
    config = {"http": {"server_host": ["127.0.0.1"], "server_port": port}}
    for name in ("http", "api", "websocket_api", "persistent_notification"):
        assert await setup.async_setup_component(hass, name, config), name
    await hass.async_run()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
