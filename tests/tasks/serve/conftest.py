import pytest
from fastapi.testclient import TestClient

from pplightning.models import storage
from pplightning.tasks.base import Context
from pplightning.tasks.serve.app import application
from pplightning.tasks.serve.host import Host


@pytest.fixture
def serve(tmp_path):
    """A client of a server, in this process, for a stored model or for none."""

    def client(path=None, second_look=None, **guard):
        folder, context = tmp_path / "serve", None
        if path is not None:
            context = Context(storage.restore(storage.read(path)), folder, None)
        host = Host(folder, context, second_look=second_look)
        return TestClient(application(host, **guard), base_url="http://localhost:8000")

    return client
