import pytest

from prestudy.cli.main import main as command_main


@pytest.fixture
def main(monkeypatch, capsys):
    """Calls the command in this process, and gives its exit status, output and errors."""
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def call_main(*arguments):
        status = 0
        try:
            command_main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return call_main
