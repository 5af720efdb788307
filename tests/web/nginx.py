"""A real nginx on loopback, which serves the page under a path as the manual says."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from meterd.listening import free_port
from tests.support import ROOT, eventually, is_listening

_TEMPORARY = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"


@contextmanager
def proxy(folder, upstream):
    if not (program := shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("nginx is not installed")
    manual = (ROOT / "docs/guides/status-page.md").read_text()
    location = re.search("```nginx\n(.*?)```", manual, re.DOTALL)[1]
    location, port = location.replace("http://127.0.0.1:8642/", upstream), free_port()
    paths = "".join(f"{name}_temp_path {folder};" for name in _TEMPORARY)
    (config := folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}"
        f"http {{ access_log off; {paths} server {{ listen 127.0.0.1:{port}; {location} }} }}"
    )
    with subprocess.Popen([program, "-e", folder / "nginx.log", "-c", config]) as process:
        try:
            eventually(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}/meterd/"
        finally:
            process.terminate()
