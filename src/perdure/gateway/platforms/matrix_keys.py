"""The keys of the agent's Matrix device, which let it read and write in encrypted rooms."""

import base64
import json
import logging
import os
from pathlib import Path
from typing import Any

import nio
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from perdure.core.home import write_private
from perdure.gateway import web
from perdure.gateway.faults import PlatformError

log = logging.getLogger(__name__)
_SEED_BYTES = 32


async def load(client: Any, device: str | None, folder: Path) -> None:
    """Switch encryption on, unless the token's device has other keys, as one that was copied from an app has."""
    if not device:
        log.warning("matrix: the token belongs to no device, so encrypted rooms cannot be read.")
        return
    client.device_id = device
    client.store_path = str(folder)
    client.load_store()
    published = await _published(client)
    device_keys = published["device_keys"].get(client.user_id, {}).get(device)
    if device_keys and device_keys["keys"].get(f"ed25519:{device}") != client.olm.account.identity_keys["ed25519"]:
        log.warning(
            "matrix: encrypted rooms cannot be read, since this token's keys are elsewhere. Log in for a new one."
        )
        client.olm = client.store = None
        return
    if not device_keys:
        client.olm.account.shared = False
    await exchange(client)
    try:
        await _cross_sign(client, folder)
    except PlatformError as error:
        log.warning("matrix: the device is not cross-signed, so some apps will not write to it: %s", error)


async def exchange(client: Any) -> None:
    """What has to follow each sync: fresh one-time keys go out, and the keys of new devices come in."""
    if not client.olm:
        return
    if client.should_upload_keys:
        await client.keys_upload()
    if client.should_query_keys:
        await client.keys_query()
    if client.should_claim_keys:
        await client.keys_claim(client.get_users_for_key_claiming())
    await client.send_to_device_messages()


async def _cross_sign(client: Any, folder: Path) -> None:
    """Apps distrust a device that its own account has not signed. The library has no cross-signing."""
    user = client.user_id
    master, signer = _account_keys(folder / f"{user.encode().hex()[:200]}.seed")
    published = await _published(client)
    if known := published.get("self_signing_keys", {}).get(user):
        if _public(signer) not in known["keys"].values():
            raise PlatformError("Another app holds this account's identity. Give the agent an account of its own.")
    else:
        signing = _signed(_described(signer, "self_signing", user), master, user)
        await _post(
            client,
            "device_signing/upload",
            {"master_key": _described(master, "master", user), "self_signing_key": signing},
        )
    device = published["device_keys"][user][client.device_id]
    if f"ed25519:{_public(signer)}" not in device["signatures"][user]:
        answer = await _post(client, "signatures/upload", {user: {client.device_id: _signed(device, signer, user)}})
        if answer.get("failures"):
            raise PlatformError(json.dumps(answer["failures"]))


def _account_keys(path: Path) -> tuple[Ed25519PrivateKey, Ed25519PrivateKey]:
    """The master key, and the one that signs devices."""
    if not path.exists():
        write_private(path, os.urandom(2 * _SEED_BYTES))
    seeds = path.read_bytes()
    return Ed25519PrivateKey.from_private_bytes(seeds[:_SEED_BYTES]), Ed25519PrivateKey.from_private_bytes(
        seeds[_SEED_BYTES:]
    )


def _described(key: Ed25519PrivateKey, usage: str, user: str) -> dict[str, Any]:
    return {"user_id": user, "usage": [usage], "keys": {f"ed25519:{_public(key)}": _public(key)}}


def _signed(content: dict[str, Any], key: Ed25519PrivateKey, user: str) -> dict[str, Any]:
    bare = {name: value for name, value in content.items() if name not in ("signatures", "unsigned")}
    signature = _unpadded(key.sign(nio.Api.to_canonical_json(bare).encode()))
    return bare | {"signatures": {user: {f"ed25519:{_public(key)}": signature}}}


def _public(key: Ed25519PrivateKey) -> str:
    return _unpadded(key.public_key().public_bytes_raw())


def _unpadded(data: bytes) -> str:
    return base64.b64encode(data).decode().rstrip("=")


async def _published(client: Any) -> Any:
    return await _post(client, "query", {"device_keys": {client.user_id: []}})


async def _post(client: Any, path: str, body: dict[str, Any]) -> Any:
    headers = {"authorization": f"Bearer {client.access_token}"}
    return await web.call("POST", f"{client.homeserver}/_matrix/client/v3/keys/{path}", json=body, headers=headers)
