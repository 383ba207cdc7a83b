"""A client that is built under `intercept` or `listen` loads its certificates late, and trusts the same."""

import datetime
import ipaddress
import ssl
import threading
from pathlib import Path

import certifi
import httpx
import httpx2
import pytest
import trio
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from trio_llm_harness import run, sdk

from .conftest import Outside

PUBLIC = Path(certifi.where()).read_bytes()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """HTTPS on loopback, with a `certificate` that it signed itself."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=outside")
    dates = datetime.datetime(2000, 1, 1), datetime.datetime(2200, 1, 1)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *dates).add_extension(hosts, False)
    pem = serialization.Encoding.PEM
    certificate = builder.sign(key, hashes.SHA256()).public_bytes(pem)
    chain = tmp_path_factory.mktemp("server") / "chain.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    chain.write_bytes(certificate + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(chain)
    with Outside() as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url, server.certificate = server.url.replace("http", "https"), certificate
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def bundle(server, tmp_path, monkeypatch):
    path = tmp_path / "bundle.pem"
    path.write_bytes(PUBLIC + server.certificate)
    monkeypatch.setenv("SSL_CERT_FILE", str(path))
    return path


def loaded(context):
    """How many certificates it holds, asked in a way that does not count as a use."""
    return ssl.SSLContext.cert_store_stats(context)["x509"]


def second_context(library=httpx2):
    """The first to name a bundle checks it."""
    library.create_ssl_context()
    return library.create_ssl_context()


@pytest.mark.parametrize("library", [httpx, httpx2])
async def test_nothing_is_loaded_until_another_url_is_fetched(llm, server, bundle, library):
    with sdk.intercept(llm):
        context = second_context(library)
        assert loaded(context) == 0
        async with library.AsyncClient(verify=context) as client:
            assert (await client.get(server.url)).text == "outside"
        assert loaded(context) > 100
        assert (await trio.to_thread.run_sync(library.get, server.url)).text == "outside"


async def test_an_unknown_issuer_is_still_refused(llm, server, bundle):
    bundle.write_bytes(PUBLIC)
    async with sdk.listen(llm):
        context = second_context()
        assert loaded(context) == 0
        with pytest.raises(httpx2.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            httpx2.get(server.url, verify=context)


def test_a_context_that_outlives_the_test_works(server, bundle):
    async def test(harness):
        with sdk.intercept(harness.llm):
            return second_context()

    assert httpx2.get(server.url, verify=run(test)).text == "outside"
    assert loaded(second_context()) > 100


async def test_a_bad_file_is_reported_at_once(llm, bundle):
    with sdk.intercept(llm):
        second_context()
        bundle.write_bytes(b"x" * len(PUBLIC))
        with pytest.raises(ssl.SSLError):
            httpx2.Client()
        bundle.unlink()
        with pytest.raises(FileNotFoundError):
            httpx2.Client()


async def test_a_small_file_may_be_deleted_once_it_has_been_named(llm, server, bundle):
    bundle.write_bytes(server.certificate)
    with sdk.intercept(llm):
        context = second_context()
        bundle.unlink()
        assert httpx2.get(server.url, verify=context).text == "outside"
