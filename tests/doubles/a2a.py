"""Two remote agents: a scripted one that can misbehave, and one that is the official SDK's own server."""

import socket
import threading

import uvicorn
from a2a import types
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from google.protobuf.json_format import ParseDict
from starlette.applications import Starlette

from tests.doubles.server import Double, Response


def card(url, streaming):
    return {
        "name": "Library", "description": "Counts books.", "version": "1", "capabilities": {"streaming": streaming},
        "supportedInterfaces": [{"url": f"{url}/rpc", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
        "defaultInputModes": ["text/plain"], "defaultOutputModes": ["text/plain"],
        "skills": [{"id": "count", "name": "Count", "description": "By shelf", "tags": ["books"]}],
    }  # fmt: skip


def task(state, text="", **more):
    message = {"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": text}]}
    return {"id": "t1", "contextId": "c1", "status": {"state": f"TASK_STATE_{state}", "message": message}} | more


def rpc_error(code, message):
    return Response({"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": message}})


class ScriptedAgent(Double):
    """A test double with one task. `answers` overrides a method's answer, with a Response or a function."""

    def __init__(self):
        super().__init__()
        self.card, self.task, self.answers = card(self.url, False), task("WORKING"), {}

    def calls(self, method):
        return [r.data["params"] for r in self.log if r.method == "POST" and r.data["method"] == method]

    def handle(self, request):
        method = request.data["method"] if request.method == "POST" else "card"
        if answer := self.answers.get(method):
            return answer() if callable(answer) else answer
        if method == "card":
            return Response(self.card)
        known = [self.task | {"history": [sent["message"]]} for sent in self.calls("SendMessage")]
        result = {"SendMessage": {"task": self.task}, "ListTasks": {"tasks": known}}.get(method, self.task)
        return Response({"jsonrpc": "2.0", "id": request.data["id"], "result": result})


class _Librarian(AgentExecutor):
    async def execute(self, context, event_queue):
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        if context.current_task is None:
            status = types.TaskStatus(state="TASK_STATE_SUBMITTED")
            await event_queue.enqueue_event(
                types.Task(id=context.task_id, context_id=context.context_id, status=status)
            )
            await updater.requires_input(updater.new_agent_message([types.Part(text="Which shelf?")]))
        else:
            await updater.add_artifact([types.Part(text=f"42 on {context.get_user_input()}")])
            await updater.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


class OfficialAgent:
    """It asks one question, and then answers."""

    def __init__(self):
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        described = ParseDict(card(self.url, True), types.AgentCard())
        handler = DefaultRequestHandler(_Librarian(), InMemoryTaskStore(), described)
        app = Starlette(routes=[*create_jsonrpc_routes(handler, "/rpc"), *create_agent_card_routes(described)])
        self._server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1))
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def close(self):
        self._server.should_exit = True
        self._thread.join()
