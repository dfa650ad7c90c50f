"""Mattermost, after mattermost/mattermost-api-reference at a00af94, and the server's model/permalink.go."""

import json

from aiohttp import web

from tests.gateway.platforms.base import WRITER, StandIn, reply


class Mattermost(StandIn):
    has = frozenset({"forward", "thread", "private thread", "edit", "history"})

    async def open(self):
        await super().open()
        self.keys, self.table = {"MATTERMOST_TOKEN": "mattermost-token"}, {"base_url": self.url}
        self.users_fetched = []  # each with a call of its own

    async def greet(self, request, link):
        assert request.path == "/api/v4/websocket" and request.headers["authorization"] == "Bearer mattermost-token"
        await link.send_json({"event": "hello", "data": {}})
        self.socket = link

    def _post(self, said):
        first = said.edits or said
        post = {"id": f"p{first.id}", "user_id": said.account, "message": "@perdure " * said.mention + said.text}
        post |= {"channel_id": "group" if said.group else said.account, "type": "", "delete_at": 0}
        post |= {"root_id": f"p{said.thread.id}" if said.thread else "", "create_at": int(first.at * 1000)}
        post["edit_at"] = int(said.at * 1000) if said.edits else 0
        if said.file:
            self.blob(said)
            post["metadata"] = {"files": [{"id": str(said.id), "name": said.file[0], "mime_type": said.file[1]}]}
        if said.forwarded:
            embed = {"type": "permalink", "data": {"post_id": "p0", "post": post | {"user_id": "writer"}}}
            post |= {"message": f"{self.url}/team/pl/p0", "metadata": {"embeds": [embed]}}
        return post

    async def push(self, said):
        data = {"post": json.dumps(self._post(said))}
        if not said.edits:
            data |= {"channel_type": "DO"[said.group], "sender_name": f"@user{said.account}"}
        await self.emit({"event": "post_edited" if said.edits else "posted", "data": data})

    def _listing(self, wanted):
        posts = {post["id"]: post for said in reversed(self.said) if wanted(post := self._post(said))}
        return {"order": list(posts), "posts": posts}

    async def answer(self, request, body):
        assert request.headers["authorization"] == "Bearer mattermost-token"
        kind, *rest = request.path.removeprefix("/api/v4/").split("/")
        if (kind, rest) == ("users", ["ids"]):
            return [{"id": each, "username": f"user{each}"} for each in body]
        if kind == "users":
            self.users_fetched.append(rest[0])
            known = {"me": {"id": "bot", "username": "perdure"}, "writer": {"username": WRITER}}
            return known.get(rest[0], {"id": rest[0], "username": f"user{rest[0]}"})
        if kind == "channels" and rest[1:] == ["posts"]:
            return self._listing(
                lambda post: post["channel_id"] == rest[0] and post["create_at"] > int(request.query["since"])
            )
        if kind == "channels":
            return {"id": rest[0], "type": "O" if rest[0] == "group" else "D"}
        if rest[1:] == ["thread"]:
            return self._listing(lambda post: rest[0] in (post["id"], post["root_id"]))
        if kind == "files" and rest:
            return web.Response(body=self.blobs[rest[0]])
        if kind == "files":
            self.blobs["up"] = body["files"].file.read()
            return {"file_infos": [{"id": "up"}]}
        if request.method == "DELETE":
            return self.remove(rest[0]) or {"status": "OK"}
        if self.throttled():
            return reply({"message": "limit exceeded"}, 429, retry_after="1")
        assert kind == "posts" and len(body["message"]) <= 16_383
        self.files += [self.blobs[each] for each in body.get("file_ids", [])]
        if rest:
            return self.revise(rest[0], body["message"]) or {}
        how = {"key": body["pending_post_id"], "thread": body["root_id"]}
        return {"id": body["message"] and self.show(body["channel_id"], body["message"], **how)}
