import io
import logging

import pytest

from ontolore.ipc import ModuleProcess, receive_message, run_module, send_message


def test_receive_message_inverts_send_message():
    pipe = io.BytesIO()
    send_message(pipe, {"name": "é"}, b"two\nlines")
    pipe.seek(0)
    assert receive_message(pipe) == ({"name": "é"}, b"two\nlines")
    with pytest.raises(EOFError):
        receive_message(pipe)


def test_run_module_streams_input():
    result = run_module("json.tool", "--compact", input_chunks=[b"[1, ", b"2]"])
    assert (result.returncode, result.stdout.strip()) == (0, b"[1,2]")


def test_run_module_logs_stderr_of_early_exit(caplog):
    caplog.set_level(logging.INFO, "ontolore")
    result = run_module("no_such_module", input_chunks=[bytes(1 << 12)] * 100)
    assert result.returncode == 1
    assert "No module named no_such_module" in caplog.text


def test_module_process_logs_stderr_once(caplog):
    caplog.set_level(logging.INFO, "ontolore")
    child = ModuleProcess("no_such_module")
    child.process.communicate()
    child.log_stderr()
    child.log_stderr()
    assert caplog.text.count("No module named no_such_module") == 1
