"""The vendors' sign-in and model servers, scripted, with made-up tokens.

It poses as the machine's HTTP proxy and answers for the vendors' hosts itself, so the agents run
with their built-in addresses and nothing leaves loopback.
"""

import base64
import json
import socket
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from harness.agents import Json, Model
from harness.authority import Authority

HOSTS = ("api.anthropic.com", "platform.claude.com", "auth.openai.com", "chatgpt.com")
CODE = "made-up-code"
SCOPES = "user:inference user:profile user:sessions:claude_code user:mcp_servers"


def jwt(**claims: Any) -> str:
    plan = {"chatgpt_account_id": "account-1", "chatgpt_plan_type": "plus"}
    claims |= {"email": "ada@example.test", "https://api.openai.com/auth": plan}
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims, "unsigned"))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


class Vendor(Model):
    """A refresh token works once. Presenting it again signs the account out."""

    def __init__(self, authority: Authority):
        self.access: str | None = None
        self.refresh: str | None = None
        self.issued = 0
        self.reused = 0
        self.refusal_party: threading.Barrier | None = None
        self._lock = threading.Lock()
        self._contexts = {host: ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) for host in HOSTS}
        self.certificates = {host: authority.issue(host) for host in HOSTS}
        for host, certificate in self.certificates.items():
            self._contexts[host].load_cert_chain(certificate.file, certificate.key)
        super().__init__()
        self._handle = self._tunnel

    def expire(self, clients: int) -> None:
        """Ends the access token. So many requests learn of that together, and race to refresh."""
        self.access = None
        self.refusal_party = threading.Barrier(clients)

    def _tunnel(self, peer: socket.socket) -> None:
        with peer.makefile("rb", buffering=0) as head:
            host = head.readline().decode().partition(" ")[2].partition(":")[0]
            while head.readline().strip():
                pass
        if host in self._contexts:
            peer.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            with self._contexts[host].wrap_socket(peer, server_side=True) as secured:
                self.site(secured, ("", 0), self)

    def _grant(self, form: Json) -> tuple[int, Json]:
        refreshes = form.get("grant_type") == "refresh_token"
        with self._lock:
            if refreshes and form["refresh_token"] != self.refresh:
                self.reused += 1
                self.access = self.refresh = None
                return 400, {"error": "invalid_grant"}
            if not refreshes and form.get("code") != CODE:
                return 400, {"error": "invalid_grant"}
            self.issued += 1
            self.access = jwt(exp=int(time.time()) + 8 * 3600, number=self.issued)
            self.refresh = f"made-up-refresh-{self.issued}"
            tokens = {"access_token": self.access, "refresh_token": self.refresh}
        time.sleep(1 if refreshes else 0)  # long enough for a client without a lock to collide
        return 200, tokens | {"id_token": jwt(), "expires_in": 8 * 3600, "scope": SCOPES}

    def _turn(self, path: str, token: str) -> tuple[int, Json | str]:
        if token != self.access:
            if party := self.refusal_party:
                party.wait(40)
                self.refusal_party = None
            return 401, {"type": "error", "error": {"type": "authentication_error", "message": ""}}
        speak = self.messages if path.endswith("messages") else self.responses
        events = speak({"model": "scripted", "messages": [], "input": []})
        return 200, "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)

    def answer(self, method: str, path: str, token: str, body: bytes) -> tuple[int, Json | str]:
        self.requests.append((method, path))
        if path.endswith("/oauth/token"):
            text = body.decode()
            return self._grant(json.loads(text) if text[0] == "{" else dict(parse_qsl(text)))
        if path.endswith("/deviceauth/usercode"):
            return 200, {"device_auth_id": "device-1", "user_code": "MADE-UP", "interval": "1"}
        if path.endswith("/deviceauth/token"):
            return 200, {"authorization_code": CODE, "code_challenge": "c", "code_verifier": "v"}
        if path == "/api/oauth/profile":
            organization = {"uuid": "organization-1", "organization_type": "claude_max"}
            account = {"uuid": "account-1", "email": "ada@example.test"}
            return 200, {"account": account, "organization": organization}
        if path == "/backend-api/wham/accounts/check":
            routing = {"workspace_backend_origin": "https://chatgpt.com"}
            routing["account_routing_override"] = "NO_CONSTRAINT"
            return 200, {"accounts": [{"id": "account-1"} | routing]}
        if path in ("/v1/messages", "/backend-api/codex/responses"):
            return self._turn(path, token) if method == "POST" else (426, {})
        return 404, {}

    class site(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        server: "Vendor"

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            token = self.headers.get("Authorization", "").removeprefix("Bearer ")
            status, reply = self.server.answer(self.command, urlsplit(self.path).path, token, body)
            data = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
            self.send_response(status)
            kind = "text/event-stream" if isinstance(reply, str) else "application/json"
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST

        def log_message(self, format: str, *args: Any) -> None:
            pass
