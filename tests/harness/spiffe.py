"""Another trust domain's issuer, which shares no code with Cordon and will sign anything."""

import base64
import hmac
import json
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

# mypy: disable-error-code="import-not-found"
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa, utils

PEM, DER = serialization.Encoding.PEM, serialization.Encoding.DER
CURVES = {"256": ec.SECP256R1(), "384": ec.SECP384R1(), "512": ec.SECP521R1()}
USAGES = [
    "digital_signature",
    "content_commitment",
    "key_encipherment",
    "data_encipherment",
    "key_agreement",
    "key_cert_sign",
    "crl_sign",
    "encipher_only",
    "decipher_only",
]


def b64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def number(value: int, bits: int = 0) -> bytes:
    return value.to_bytes(((bits or value.bit_length()) + 7) // 8, "big")


def jwk(key: Any) -> dict[str, Any]:
    public = key.public_key().public_numbers()
    if isinstance(key, rsa.RSAPrivateKey):
        return {"kty": "RSA", "n": b64(number(public.n)), "e": b64(number(public.e))}
    bits = key.curve.key_size
    x, y = (b64(number(value, bits)) for value in (public.x, public.y))
    return {"kty": "EC", "crv": f"P-{bits}", "x": x, "y": y}


class Certified:
    """A certificate and its key. Without an issuer it signs itself."""

    def __init__(
        self, uris: Sequence[str], issuer: "Certified | None" = None, ca: bool = False, **more: Any
    ):
        self.key: Any = more.get("key") or ec.generate_private_key(ec.SECP256R1())
        self.issuer: Certified | None = issuer
        name = more.get("common_name") or str(x509.random_serial_number())
        self.subject: Any = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        usage = more.get("usage") or ["key_cert_sign" if ca else "digital_signature"]
        seconds = more.get("seconds", (-60, 3600))
        start, end = (datetime.now(UTC) + timedelta(seconds=s) for s in seconds)
        signer, serial = issuer or self, x509.random_serial_number()
        builder = (
            x509.CertificateBuilder(signer.subject, self.subject, self.key.public_key(), serial)
            .not_valid_before(start)
            .not_valid_after(end)
            .add_extension(x509.BasicConstraints(ca, None), True)
            .add_extension(x509.KeyUsage(*(each in usage for each in USAGES)), True)
        )
        if uris:
            names = [x509.UniformResourceIdentifier(uri) for uri in uris]
            builder = builder.add_extension(x509.SubjectAlternativeName(names), False)
        if "extension" in more:
            builder = builder.add_extension(more["extension"], False)
        self.certificate = builder.sign(signer.key, hashes.SHA256())

    def chain(self) -> bytes:
        above = self.issuer.chain() if self.issuer and self.issuer.issuer else b""
        return bytes(self.certificate.public_bytes(PEM)) + above

    def pem(self) -> bytes:
        """Its key and chain, as a client loads them."""
        form = serialization.PrivateFormat.PKCS8
        return bytes(self.key.private_bytes(PEM, form, serialization.NoEncryption())) + self.chain()


class Domain:
    def __init__(self, name: str):
        self.name, self.id = name, f"spiffe://{name}/workload"
        self.root = Certified([f"spiffe://{name}"], ca=True)
        self.keys = {bits: ec.generate_private_key(curve) for bits, curve in CURVES.items()}
        self.keys["rsa"] = rsa.generate_private_key(65537, 2048)

    def bundle(self) -> str:
        der = base64.b64encode(self.root.certificate.public_bytes(DER)).decode()
        keys = [jwk(key) | {"use": "jwt-svid", "kid": kid} for kid, key in self.keys.items()]
        return json.dumps(
            {"keys": [jwk(self.root.key) | {"use": "x509-svid", "x5c": [der]}, *keys]}
        )

    def svid(self, *uris: str, **options: Any) -> bytes:
        return Certified(uris or [self.id], options.pop("issuer", self.root), **options).pem()

    def token(
        self, audience: Any, alg: str = "ES256", header: Any = None, key: Any = None, **claims: Any
    ) -> str:
        """A header or a claim that is None is left out."""
        kid = alg[2:] if alg.startswith("ES") else "rsa"
        parts = (
            {"alg": alg, "kid": kid, "typ": "JWT"} | (header or {}),
            {"sub": self.id, "aud": audience, "exp": int(time.time()) + 600} | claims,
        )
        kept = ({k: v for k, v in part.items() if v is not None} for part in parts)
        text = ".".join(b64(json.dumps(part).encode()) for part in kept)
        return f"{text}.{b64(sign(alg, key or self.keys[kid], text.encode()))}"


def sign(alg: str, key: Any, text: bytes) -> Any:
    if alg == "none":
        return b""
    digest = getattr(hashes, f"SHA{alg[2:]}")()
    if alg.startswith("HS"):  # keyed by what is public
        secret = key.public_key().public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
        return hmac.digest(secret, text, digest.name)
    if alg.startswith("ES"):
        pair = utils.decode_dss_signature(key.sign(text, ec.ECDSA(digest)))
        return b"".join(number(half, key.curve.key_size) for half in pair)
    pss = padding.PSS(padding.MGF1(digest), digest.digest_size)
    return key.sign(text, pss if alg.startswith("PS") else padding.PKCS1v15(), digest)
