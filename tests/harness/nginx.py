"""Debian's nginx on loopback, as a single process of the test's account."""

from collections.abc import Sequence

from harness.cordon import Cordon, eventually
from harness.servers import Certificate, is_listening

CONFIG = """
    daemon off;
    master_process off;
    pid nginx.pid;
    events {{ worker_connections 4096; }}
    http {{
        access_log off;
        sendfile on;
        client_body_temp_path temp;
        proxy_temp_path temp;
        fastcgi_temp_path temp;
        uwsgi_temp_path temp;
        scgi_temp_path temp;
        server {{ {server} }}
    }}
"""


def start_nginx(
    cordon: Cordon, listen: Sequence[str], site: str, certificate: Certificate | None = None
) -> None:
    """Each of `listen` is a port and its options. Relative paths are in `cordon.outside`."""
    server = "".join(f"listen 127.0.0.1:{one};" for one in listen) + site
    if certificate:
        pem = certificate.file.read_text() + certificate.key.read_text()
        cordon.write(cordon.outside / "nginx.pem", pem)
        server += "ssl_certificate nginx.pem; ssl_certificate_key nginx.pem;"
        server += "ssl_protocols TLSv1.2 TLSv1.3;"
    config = cordon.write(cordon.outside / "nginx.conf", CONFIG.format(server=server))
    cordon.spawn(["/usr/sbin/nginx", "-e", "nginx.log", "-p", cordon.outside, "-c", config])
    eventually(lambda: is_listening(int(listen[-1].split()[0])), "nginx")
