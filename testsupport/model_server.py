"""A scripted OpenAI-compatible server, so that tests run the real client code.

with ModelServer() as server:                       # answers validly, citing a finding
    server.queue(calls("search_runbooks", query="disk"), error(500), answer(cause=None))
    held = server.hold()                            # the fourth reply waits for held.release()
    server.script = lambda request: error(503) if request.model == "cheap" else None
    settings = {"models": server.models()}
"""

import itertools
import json
import re
import threading
from collections import deque
from dataclasses import dataclass, field

from testsupport.http import LocalServer

_call_numbers = itertools.count(1)


def count_tokens(value):
    """The server's own count: a token for every four characters."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return -(-len(text) // 4)


@dataclass
class Request:
    body: dict
    headers: dict
    path: str = ""
    # What the reply reported; None until it is sent, and for an error.
    usage: dict | None = None

    @property
    def model(self):
        return self.body["model"]

    @property
    def messages(self):
        """A Responses request's are given in the shape of Chat Completions, without the calls."""
        if not self.responds:
            return self.body["messages"]
        return [
            {"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]}
            if item["type"] == "function_call_output"
            else item
            for item in self.body["input"]
            if item["type"] == "function_call_output" or item.get("role") in ("system", "user")
        ]

    @property
    def responds(self):
        return "input" in self.body

    @property
    def text(self):
        return "\n".join(message.get("content") or "" for message in self.messages)

    @property
    def tools(self):
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", [])]

    @property
    def tool_results(self):
        return [message for message in self.messages if message["role"] == "tool"]

    @property
    def finding_ids(self):
        return re.findall(r"^\[([^\]\n]+)\] ", self.text, flags=re.M)

    @property
    def input_tokens(self):
        sent = ("messages", "input", "tools", "response_format", "text")
        return sum(count_tokens(self.body[part]) for part in sent if part in self.body)


@dataclass
class Reply:
    content: str | None = None
    tool_calls: list = field(default_factory=list)
    refusal: str | None = None
    finish_reason: str | None = None
    # Further fields of the message.
    extras: dict = field(default_factory=dict)
    # True for the server's own count, None for no figures, or the figures themselves.
    usage: dict | bool | None = True
    status: int = 200
    headers: dict = field(default_factory=dict)
    # Sent in place of a completion.
    raw: bytes | None = None


def answer(cites_all=False, **fields):
    """A well-formed answer that cites and quotes the first finding, unless `fields` differ."""

    def reply(request):
        cited = request.finding_ids[: None if cites_all else 1]
        measured = cited and not re.search(
            rf"\[{re.escape(cited[0])}] .*, guidance\)", request.text
        )
        usual = {
            "summary": "A scripted summary.",
            "cause": "A scripted cause." if measured else None,
            "citations": cited,
            "steps": [],
            "confidence": "high",
        }
        quote = _words_of(request, (usual | fields)["citations"] or ())
        return Reply(json.dumps(usual | {"quote": quote} | fields))

    return reply


def _words_of(request, cited):
    """The first measurement's, else the first finding's. A tool's result is on the next line."""
    lines = (rf"^\[{re.escape(str(one))}] (\(.*?\)|.*\n) (.+)" for one in cited)
    told = [found for line in lines if (found := re.search(line, request.text, re.M))]
    told.sort(key=lambda found: found[1].endswith(("guidance)", "clean)")))
    return told[0][2][:200] if told else None


def tool_call(name, arguments):
    """One entry of `Reply.tool_calls`. Arguments given as text are sent as they are."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    function = {"name": name, "arguments": text}
    return {"id": f"call_{next(_call_numbers)}", "type": "function", "function": function}


def calls(tool, /, **arguments):
    return Reply(tool_calls=[tool_call(tool, arguments)])


def error(status, message="scripted failure", code=None, headers=None):
    body = json.dumps({"error": {"message": message, "type": "error", "code": code}})
    return Reply(status=status, raw=body.encode(), headers=headers or {})


class Held:
    """A reply that is kept back until `release()`, or until the server closes."""

    def __init__(self, reply):
        self._reply = reply
        self._released = threading.Event()
        self.arrived = threading.Event()

    def release(self):
        self._released.set()

    def __call__(self, request):
        self.arrived.set()
        self._released.wait()
        return self._reply


class ModelServer(LocalServer):
    """Replies from the queue, else by `script(request)`, else with `answer()`.

    A reply is a `Reply`, plain text, or a function from the request to a reply.
    """

    def __init__(self, script=None):
        super().__init__()
        self.script = script
        self.requests = []
        self._queue = deque()
        self._held = []
        self._lock = threading.Lock()
        self.url += "/v1"

    def __exit__(self, *_):
        for held in self._held:
            held.release()
        super().__exit__()

    def models(self, **both):
        """The `models` section of the settings: models named cheap and strong, with prices."""
        prices = {"cheap": (0.1, 0.5), "strong": (2.0, 10.0)}
        return {
            name: {"model": name, "base_url": self.url, "input_price": a, "output_price": b} | both
            for name, (a, b) in prices.items()
        }

    def queue(self, *replies):
        self._queue.extend(replies)

    def held(self, reply=None):
        """A held reply for a script to return, to any number of requests."""
        self._held.append(held := Held(reply or answer()))
        return held

    def hold(self, reply=None):
        """Queue a held reply."""
        self.queue(held := self.held(reply))
        return held

    @property
    def input_tokens(self):
        return sum(request.usage["prompt_tokens"] for request in self.requests if request.usage)

    @property
    def output_tokens(self):
        return sum(request.usage["completion_tokens"] for request in self.requests if request.usage)

    def respond(self, call):
        reply = self._reply_to(request := Request(call.json, call.headers, call.path))
        write = _response if request.responds else _completion
        body = write(request, reply) if reply.raw is None else reply.raw
        return reply.status, body, {"Content-Type": "application/json"} | reply.headers

    def _reply_to(self, request):
        with self._lock:
            self.requests.append(request)
            reply = self._queue.popleft() if self._queue else self.script
        while not isinstance(reply, Reply):
            reply = Reply(reply) if isinstance(reply, str) else (reply or answer())(request)
        return reply


def _completion(request, reply):
    message = {"role": "assistant", "content": reply.content, "refusal": reply.refusal}
    message |= reply.extras
    if reply.tool_calls:
        message["tool_calls"] = reply.tool_calls
    request.usage = reply.usage
    if reply.usage is True:
        sent, written = request.input_tokens, count_tokens(reply.tool_calls or reply.content or "")
        request.usage = {
            "prompt_tokens": sent,
            "completion_tokens": written,
            "total_tokens": sent + written,
        }
    finish = reply.finish_reason or ("tool_calls" if reply.tool_calls else "stop")
    completion = {
        "id": "chatcmpl-scripted",
        "object": "chat.completion",
        "created": 0,
        "model": request.model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": request.usage,
    }
    return json.dumps(completion).encode()


def _response(request, reply):
    """The same reply from the Responses API, which reasons before it."""
    usage = json.loads(_completion(request, reply))["usage"]
    number = next(_call_numbers)
    output = [{"type": "reasoning", "id": f"rs_{number}", "summary": []}]
    if "reasoning.encrypted_content" in request.body.get("include", []):
        output[0]["encrypted_content"] = f"sealed-{number}"
    if reply.content or reply.refusal:
        text = {"type": "output_text", "text": reply.content, "annotations": []}
        part = {"type": "refusal", "refusal": reply.refusal} if reply.refusal else text
        output.append({"type": "message", "id": "msg_1", "role": "assistant", "content": [part]})
    output += [
        {
            "type": "function_call",
            "id": f"fc_{call['id']}",
            "call_id": call["id"],
            **call["function"],
        }
        for call in reply.tool_calls
    ]
    cut_off = reply.finish_reason == "length"
    response = {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 0,
        "model": request.model,
        "status": "incomplete" if cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if cut_off else None,
        "error": None,
        "output": output,
        "usage": usage
        and {
            "input_tokens": usage["prompt_tokens"],
            "output_tokens": usage["completion_tokens"],
            "input_tokens_details": usage.get("prompt_tokens_details"),
        },
    }
    return json.dumps(response).encode()
