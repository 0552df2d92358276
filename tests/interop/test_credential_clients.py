"""Botocore and a WebSocket library, with placeholders for keys."""

import asyncio
import hashlib
import json
import secrets
import textwrap
import threading
from contextlib import closing

import pytest
import websockets
from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness.authority import inspect
from harness.mirror import Mirror

MACHINE = "host.cordon.internal"
KEYS = {
    "AWS_ACCESS_KEY_ID": "ASIA" + secrets.token_hex(8).upper(),
    "AWS_SECRET_ACCESS_KEY": "a/b+" + secrets.token_urlsafe(27),
    "AWS_SESSION_TOKEN": secrets.token_urlsafe(300) + "/+==",
}

CALLS = {
    "s3": """
        for key in ["plain", "a b+c/d=e&f", "caf\\u00e9/~!*'()$,;:@", "100%"]:
            client.put_object(Bucket="b", Key=key, Body=key.encode(), Metadata={"m": "a   b"})
            client.get_object(Bucket="b", Key=key, Range="bytes=0-1", VersionId=key)["Body"].read()
        client.put_object(Bucket="b", Key="large", Body=bytes(SIZE))
    """,
    "lambda": """
        client.invoke(FunctionName="arn:aws:lambda:eu-west-3:1:function:f", Payload=b"{}",
                      Qualifier="$LATEST")
    """,
}


def run_python(cordon, source, *flags):
    """With the distribution's modules."""
    cordon("run", *flags, "--", "/usr/bin/python3", "-c", textwrap.dedent(source))


def botocore_signature(seen, service):
    """What botocore makes of the request as it arrived, with the real keys."""
    fields = seen["headers"]
    names = fields["Authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    url = f"http://{fields['Host']}{seen['path']}"
    request = AWSRequest(seen["method"], url, {name: fields[name] for name in names}, seen["body"])
    request.context["timestamp"] = fields["X-Amz-Date"]
    kind = S3SigV4Auth if service == "s3" else SigV4Auth
    signer = kind(Credentials(*KEYS.values()), service, "eu-west-3")
    text = signer.string_to_sign(request, signer.canonical_request(request))
    return signer.signature(text, request)


@pytest.mark.parametrize("service", CALLS)
@pytest.mark.parametrize("mode", ["sigv4", "sigv4:body", "sigv4:no_body"])
def test_botocore_agrees_with_the_new_signature(cordon, cleanup, tmp_path, service, mode):
    aws = cleanup.enter_context(closing(Mirror(tmp_path)))
    kind = {
        "secrets": [{"variables": [name]} for name in KEYS],
        "host_options": {
            "credential_signing": mode,
            "signing_service": service,
            "allow_encoded_slash": True,
        },
    }
    cordon.write(cordon.config / "providers/signed.yaml", json.dumps(kind))
    flags = ["--type", "signed", "--host", f"{MACHINE}:{aws.port}", "--from-stdin"]
    lines = "".join(f"{name}={value}\n" for name, value in KEYS.items())
    cordon("provider", "add", "aws", *flags, input=lines.encode())
    source = f"""
        import botocore.session
        SIZE = {1 << 20 if mode == "sigv4:body" else 11 << 20}
        client = botocore.session.Session().create_client(
            "{service}", "eu-west-3", endpoint_url="http://{MACHINE}:{aws.port}")
        {CALLS[service]}"""
    run_python(cordon, source, "--provider", "aws")

    assert len(aws.seen) == (9 if service == "s3" else 1)
    for seen in aws.seen:
        fields = seen["headers"]
        assert f"Credential={KEYS['AWS_ACCESS_KEY_ID']}/" in fields["Authorization"]
        assert fields["Authorization"].endswith(f"Signature={botocore_signature(seen, service)}")
        assert fields["X-Amz-Security-Token"] == KEYS["AWS_SESSION_TOKEN"]
        digest = hashlib.sha256(seen["body"]).hexdigest()
        declared = fields.get("X-Amz-Content-SHA256", digest)
        assert declared == ("UNSIGNED-PAYLOAD" if mode == "sigv4:no_body" else digest)
        assert ("Range" in fields) == (seen["method"] == "GET")


def test_a_websocket_message_is_swapped_both_ways(cordon, cleanup):
    secret, heard = 'a"b\\' + secrets.token_hex(16), []

    async def echo_in_fragments(socket):
        async for message in socket:
            heard.append(json.loads(message))
            await socket.send(list(message))

    async def listen():
        return await websockets.serve(echo_in_fragments, "127.0.0.1", 0)

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(listen())
    port = server.sockets[0].getsockname()[1]
    threading.Thread(target=loop.run_forever, daemon=True).start()
    cleanup.callback(loop.call_soon_threadsafe, server.close)

    flags = ["--host", f"{MACHINE}:{port}", "--from-env", "KEY"]
    cordon("provider", "add", "api", *flags, env={"KEY": secret})
    keys = {"protocol": "websocket", "access": "full", "websocket_credential_rewrite": True}
    source = f"""
        import asyncio, json, os, websockets
        async def main():
            async with websockets.connect("ws://{MACHINE}:{port}") as socket:
                message = json.dumps({{"token": os.environ["KEY"]}})
                await socket.send(message)
                assert await socket.recv() == message
        asyncio.run(main())
    """
    run_python(cordon, source, "--provider", "api", *inspect(cordon, port, MACHINE, **keys))
    assert heard == [{"token": secret}]
