"""Makes the same calls on each binding, at the address in the card, and prints what came of it."""

import asyncio
import json
import sys
from contextlib import aclosing

import grpc
from a2a import helpers, types
from a2a.client import ClientConfig, create_client
from a2a.utils.errors import A2AError


def request(text, **configuration):
    message = helpers.new_text_message(text, role=types.Role.ROLE_USER)
    return types.SendMessageRequest(message=message, configuration=configuration)


async def first(events):
    """A working task never ends by itself, so a stream that was held back would give nothing."""
    async with aclosing(events):
        return (await anext(events)).task


async def outcome(step):
    try:
        result = await step
    except A2AError as error:
        return {"error": str(error)}
    if isinstance(result, types.AgentCard):
        return [interface.url for interface in result.supported_interfaces]
    return types.TaskState.Name(result.status.state)


async def connect(binding, streaming):
    config = ClientConfig(
        streaming=streaming,
        supported_protocol_bindings=[binding],
        grpc_channel_factory=grpc.aio.insecure_channel,
    )
    return await create_client(sys.argv[1], config)


async def converse(binding):
    plain, streaming = await connect(binding, False), await connect(binding, True)
    task = (await first(plain.send_message(request("work", return_immediately=True)))).id
    hooked = request("hello", task_push_notification_config={"url": "http://127.0.0.1:9/hook"})
    steps = {
        "send": first(plain.send_message(request("hello"))),
        "subscribe": first(streaming.subscribe(types.SubscribeToTaskRequest(id=task))),
        "webhook": first(plain.send_message(hooked)),
        "stream": first(streaming.send_message(request("work"))),
        "cancel": plain.cancel_task(types.CancelTaskRequest(id=task)),
        "get": plain.get_task(types.GetTaskRequest(id=task)),
        "card": plain.get_extended_agent_card(types.GetExtendedAgentCardRequest()),
    }
    return {name: await outcome(step) for name, step in steps.items()}


async def main():
    print(json.dumps({name: await converse(name) for name in ("JSONRPC", "HTTP+JSON", "GRPC")}))


asyncio.run(main())
