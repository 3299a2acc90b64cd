import threading
import tomllib
from contextlib import ExitStack, contextmanager

import httpx
import pytest

import monocf
from monocf.cli.jobs import synthetic

pytest.importorskip("fastapi")
pytest.importorskip("uvicorn")

from monocf.server.access import Access
from monocf.server.running import Server, address_of, listen


@contextmanager
def _serving(explainer, rows=None, token=None, ready=True, template=None, port=0):
    server = Server(explainer, rows, Access(token=token), template)
    if ready:
        server.get_ready()
    with listen("127.0.0.1", port) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()

        def stop():
            server.should_exit = True
            thread.join(30)

        try:
            # There is no TLS, and loading certificates takes longer than many a test.
            with httpx.Client(base_url=address_of(listener), timeout=60, trust_env=False, verify=False) as client:
                client.server, client.address, client.stop = server, address_of(listener), stop
                yield client
        finally:
            stop()


@pytest.fixture(scope="module")
def serve_for_module():
    """Start a real server on loopback, and get a client for it."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(_serving(*arguments, **options))


@pytest.fixture
def serve(serve_for_module):
    """The same for one test. A server takes 0.2 s to stop, for which the next test need not wait."""
    clients = []

    def start(*arguments, **options):
        clients.append(serve_for_module(*arguments, **options))
        return clients[-1]

    yield start
    for client in clients:
        client.server.should_exit = True


@pytest.fixture(scope="session")
def lender():
    return monocf.fit(synthetic.loans(800), **tomllib.loads(synthetic.SPEC))


@pytest.fixture(scope="session")
def applicants():
    return synthetic.applicants(60)


@pytest.fixture(scope="session")
def people(lender, applicants):
    """The first applicant of each status."""
    pairs = zip(lender.explain(applicants), applicants.to_dicts(), strict=True)
    return {explanation.status: row for explanation, row in reversed(list(pairs))}


@pytest.fixture(scope="module")
def client(serve_for_module, lender, applicants):
    return serve_for_module(lender, applicants)
