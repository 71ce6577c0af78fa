"""The `demur` command, run in this process against a server."""

import shlex

from typer.testing import CliRunner

from demur_cli.main import app
from tests.support.server import ADMIN_TOKEN


def demur_at(server):
    def demur(command, token=None, status=0, **more):
        env = {"DEMUR_URL": server.url, "DEMUR_ADMIN_TOKEN": ADMIN_TOKEN, "DEMUR_TOKEN": token}
        words = shlex.split(command) if isinstance(command, str) else command
        result = CliRunner().invoke(app, words, env=env, catch_exceptions=False, **more)
        assert result.exit_code == status, result.output
        return result.stdout

    return demur
