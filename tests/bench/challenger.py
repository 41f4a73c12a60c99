"""Plays the challenger of one change: from a queue of `exchange.py`, or from the replies that were kept."""

import secrets

from tests.bench import exchange
from tests.scripted.formats import tokens
from tests.scripted.turns import Call, Calls, Say, Status


class Challenger:
    """A turn for the scripted server. Replies are kept by change and turn."""

    def __init__(self, case, replies, queue=None):
        self._case, self._replies, self._queue = case, replies, queue
        self._name, self._seen = secrets.token_hex(4), 0
        self.tokens = []
        """The size of each request."""

    def __call__(self, request):
        body = request.body
        tools = {tool["function"]["name"]: tool["function"]["parameters"] for tool in body.get("tools", ())}
        self.tokens.append(tokens(request.text))
        id = f"{self._case} {len(self.tokens)}"
        if id not in self._replies.rows:
            if not self._queue:
                # A later version of the product may ask once more than the one that was recorded.
                return Say() if len(self.tokens) > 1 else Status(400, "no reply was kept for this change")
            start = self._seen if self._seen < len(body["messages"]) else 0
            title = "continues" if start else "is a new conversation, unrelated to earlier ones"
            text = f"===== Request {self._name} {title}\n\n{exchange.render(body, start)}"
            reply = exchange.ask(self._queue, f"{self._name}-{len(self.tokens)}", text, tools)
            self._replies.add({"id": id, "request": text, "reply": reply})
            self._seen = len(body["messages"])
        text, calls = exchange.parse(self._replies.rows[id]["reply"], tools)
        return Calls(*(Call(name, **arguments) for name, arguments in calls), text=text)
