"""Short ways to teach an agent and to see what it has learned."""

import json

from tests.support.model import call, say

TALLY = """#!/bin/sh
case "$1 $2" in
    "put --item") echo "$3 +$5" >>stock.log; echo "stored" ;;
    "peek --item") echo "7" ;;
    *) echo "tally: bad usage" >&2; exit 2 ;;
esac
"""
PUT = "./tally put --item bolts --qty 5"


def skill_text(name, description, body="Do it."):
    return f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"


def is_review(request):
    return "private review" in request.user


def is_form(request):
    return is_review(request) and "tools" not in request


class World:
    def __init__(self, agent):
        self.agent, self.model, self.get = agent, agent.model, agent.client.get

    def post(self, path, **body):
        return self.agent.client.request("POST", path, body)

    def facts(self, **query):
        return [fact["text"] for fact in self.get("/v1/memory", **query)]

    def skills(self, **query):
        return {skill["name"]: skill for skill in self.get("/v1/skills", **query)}

    def write_skill(self, *parts, **more):
        return self.post("/v1/skills", text=skill_text(*parts), **more)

    def turn(self, text, *steps, review=(), form=None, **options):
        """Run a turn and wait for its review. `form` is the review's answer, and `review` its steps with tools."""

        def respond(request):
            if is_form(request):
                return say(json.dumps(({"tools": True} if review else {}) | (form or {})))
            script = review if is_review(request) else steps
            return script[request.step] if request.step < len(script) else say("done")

        self.model.respond, start = respond, len(self.model.requests)
        turn = self.agent.run(text, **options)
        assert turn.status == "completed", turn.error
        self.review = self.get(f"/v1/turns/{turn.turn}/review", wait=120)
        assert self.review["status"] in ("none", "completed"), self.review
        own = [request for request in self.model.requests[start:] if not is_review(request)]
        self.first, self.last = own[0], own[-1]
        return turn

    def sent(self, text, **options):
        """Everything that the model is sent when a new session starts with this text."""
        self.turn(text, **options)
        return f"{self.first.system}\n{self.first.user}"

    def result(self, text, *steps, **options):
        """What the last of these steps returns."""
        self.turn(text, *steps, **options)
        return self.last.results[0]


def create(name="tally", content=f"Request: add 5 bolts\nCommand: {PUT}", description="Record warehouse stock."):
    return call("skill_manage", action="create", name=name, description=description, content=content)


def remember(content, **more):
    return call("memory", **{"action": "add", "target": "user", "content": content} | more)
