from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.console import member_session
from tests.support.oauth import Flow
from tests.support.platform import Platform


@pytest.fixture
def flow(make_tenant):
    tenant = make_tenant()
    return Flow(tenant, member_session(tenant, "agent"))


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A file with a self-signed certificate for 127.0.0.1, and its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=documents")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    pem, file = serialization.Encoding.PEM, tmp_path_factory.mktemp("tls") / "documents.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + private)
    return file


@pytest.fixture(scope="module")  # while it lives, it takes a share of every tenant's scheduled work
def second_node(platform, certificate, tmp_path_factory):
    """Another server on the same database. It is behind a proxy, and trusts the certificate."""
    settings = {"CODEMODE_EGRESS_ALLOW": "127.0.0.1/32", "CODEMODE_PROXIES": "1", "SSL_CERT_FILE": str(certificate)}
    node = Platform(tmp_path_factory.mktemp("node"), CODEMODE_DATA_DIR=platform.env["CODEMODE_DATA_DIR"], **settings)
    with node.serving():
        yield node
