"""An agent on its own loopback, on all three bindings. It prints each call that reaches it."""

import asyncio
import socket

import grpc
import uvicorn
from a2a import helpers, types
from a2a.server import routes, tasks
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler, GrpcHandler
from a2a.types import a2a_pb2_grpc
from starlette.applications import Starlette

INTERFACES = {
    "JSONRPC": "http://127.0.0.1:8080/rpc",
    "HTTP+JSON": "http://localhost:8080/rest",
    "GRPC": "127.0.0.1:8081",
}
CARD = types.AgentCard(
    name="b",
    version="1",
    description="Works until it is told to stop.",
    default_input_modes=["text/plain"],
    default_output_modes=["text/plain"],
    skills=[{"id": "work", "name": "Work", "description": "Works.", "tags": ["test"]}],
    capabilities={"streaming": True, "push_notifications": True, "extended_agent_card": True},
    supported_interfaces=[
        {"protocol_binding": binding, "url": url, "protocol_version": "1.0"}
        for binding, url in INTERFACES.items()
    ],
)
OPERATIONS = {
    "on_message_send": "SendMessage",
    "on_message_send_stream": "SendStreamingMessage",
    "on_get_task": "GetTask",
    "on_cancel_task": "CancelTask",
    "on_subscribe_to_task": "SubscribeToTask",
    "on_get_extended_agent_card": "GetExtendedAgentCard",
}


class Executor(AgentExecutor):
    """The message `work` goes on until it is cancelled."""

    async def execute(self, context, queue):
        ids = context.task_id, context.context_id
        await queue.enqueue_event(helpers.new_task(*ids, types.TaskState.TASK_STATE_WORKING))
        if context.get_user_input() == "work":
            await asyncio.Event().wait()
        await tasks.TaskUpdater(queue, *ids).complete()

    async def cancel(self, context, queue):
        await tasks.TaskUpdater(queue, context.task_id, context.context_id).cancel()


class Handler(DefaultRequestHandler):
    def __getattribute__(self, name):
        if name in OPERATIONS:
            print(OPERATIONS[name], flush=True)
        return super().__getattribute__(name)


async def main():
    handler = Handler(
        Executor(),
        tasks.InMemoryTaskStore(),
        CARD,
        push_config_store=tasks.InMemoryPushNotificationConfigStore(),
        extended_agent_card=CARD,
    )
    server = grpc.aio.server()
    server.add_insecure_port(INTERFACES["GRPC"])
    a2a_pb2_grpc.add_A2AServiceServicer_to_server(GrpcHandler(handler), server)
    await server.start()
    app = Starlette(
        routes=[
            *routes.create_agent_card_routes(CARD),
            *routes.create_jsonrpc_routes(handler, "/rpc"),
            *routes.create_rest_routes(handler, path_prefix="/rest"),
        ]
    )
    listener = socket.create_server(("127.0.0.1", 8080))
    print("ready", flush=True)
    await uvicorn.Server(uvicorn.Config(app, log_level="warning")).serve([listener])


asyncio.run(main())
