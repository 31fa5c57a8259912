import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pplightning import InputError
from pplightning.data.download import Remote

CONTENT = bytes(range(250))


@pytest.mark.parametrize("ranges", [True, False])
def test_a_download_that_broke_off_goes_on(tmp_path, capsys, ranges):
    asked = []

    class Breaking(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(int(self.headers["Range"].strip("bytes=-")))
            rest = CONTENT[asked[-1] * ranges :]
            self.send_response(206 if ranges else 200)
            self.send_header("Content-Length", str(len(rest)))
            self.end_headers()
            self.wfile.write(rest[:100] if len(asked) == 1 else rest)

    with ThreadingHTTPServer(("127.0.0.1", 0), Breaking) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        remote = Remote([address], "set.bin", f"md5:{hashlib.md5(CONTENT).hexdigest()}")
        try:
            with pytest.raises(InputError, match="broke off"):
                remote.fetch(tmp_path)
            assert remote.fetch(tmp_path).read_bytes() == CONTENT
        finally:
            server.shutdown()
    assert asked == [0, 99] and "250/250 bytes" in capsys.readouterr().err
