"""Who the audit log says made a change."""

import os
import pwd
import socket

import pytest

from meterd.daemon import operators
from meterd.daemon.control import Control

NOBODY = pwd.getpwnam("nobody").pw_uid


@pytest.mark.parametrize(
    ("uid", "parent", "login_uid", "name"),
    [
        (NOBODY, "bash", None, "nobody"),
        (NOBODY, "sudo", None, "alice"),
        (0, "bash", None, "alice"),
        (0, "sudo", NOBODY, "nobody"),
        (NOBODY, "systemd", None, "systemd"),
    ],
)
def test_the_environment_is_believed_only_of_root_or_sudo(
    monkeypatch, uid, parent, login_uid, name
):
    for variable in "SUDO_USER", "USER", "LOGNAME", "INVOCATION_ID":
        monkeypatch.setenv(variable, "alice")
    facts = {"comm": parent, "loginuid": str(login_uid or 2**32 - 1)}
    monkeypatch.setattr(operators, "_of_process", lambda _, fact: facts[fact])
    monkeypatch.setattr(os, "geteuid", lambda: uid)
    monkeypatch.setattr(os, "getppid", lambda: 1 if parent == "systemd" else 99)
    assert operators.operator() == name


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can send as another user")
def test_the_socket_names_another_user_whatever_the_request_claims(tmp_path):
    control, names = Control(tmp_path), []
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
        link.connect(str(tmp_path / "control.sock"))
        for uid in NOBODY, 0:
            os.setresuid(uid, uid, 0)
            try:
                link.send(b'{"type": "Reload", "by": "alice"}')
            finally:
                os.setresuid(0, 0, 0)
            control.answer(lambda request: names.append(request.by) or "")
    control.close()
    assert names == ["nobody", "alice"]
