import pytest

from ontolore.interfaces.cli import main


@pytest.fixture
def run_command(capsys, monkeypatch, lore, tmp_path):
    """Return a function that runs a command on `lore`, asserts its exit status, and returns its stdout and stderr."""

    def run_and_capture(*arguments, status=0):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        output = capsys.readouterr()
        assert exit_info.value.code == status, output.err
        return output

    monkeypatch.setenv("ONTOLORE_KB", str(lore.folder))
    monkeypatch.chdir(tmp_path)
    return run_and_capture
