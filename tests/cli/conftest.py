import pytest
import raycast

from fewsplat.cli.main import main


@pytest.fixture
def run(capsys):
    """Run a command that must succeed; returns what it printed."""

    def succeed(*arguments):
        status = main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert (status, printed.err) == (0, "")
        return printed.out

    return succeed


@pytest.fixture
def refused(capsys):
    """Run a command that must stop; returns its one line."""

    def fail(*arguments):
        status = main(list(map(str, arguments)))
        (line,) = capsys.readouterr().err.splitlines()
        assert status != 0
        return line

    return fail


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    """An input of five posed photos, and the folder of a fit to the first, third and fifth."""
    folder = raycast.write(tmp_path_factory.mktemp("clean"), raycast.views(5, step=5.0))
    out = tmp_path_factory.mktemp("fit")
    assert main(["fit", str(folder), "-o", str(out), "--views", "0", "2", "4"]) == 0
    return folder, out
