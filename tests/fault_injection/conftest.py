import sqlite3
from contextlib import closing

import pytest

from ontolore.interfaces.cli import main

PROBE_TEXTS = ["sturdy and reliable", "loud, flimsy junk", ""]


@pytest.fixture
def get_scores():
    """A function that returns every student's scores for PROBE_TEXTS."""

    def get_student_scores(lore):
        return {
            task.name: lore.predict(task.name, PROBE_TEXTS).scores.tolist() for task in lore.tasks() if task.student
        }

    return get_student_scores


@pytest.fixture
def execute_sql():
    """A function that executes a statement on a knowledge base's database, without updating the checksums."""

    def execute_statement(lore, statement, *parameters):
        lore.close()
        with closing(sqlite3.connect(lore.folder / "ontolore.sqlite", isolation_level=None)) as connection:
            return connection.execute(statement, parameters).fetchall()

    return execute_statement


@pytest.fixture
def run_command(capsys):
    """A function that runs a command, and returns its exit status and its stdout followed by its stderr."""

    def run_main(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return exit_info.value.code, "".join(capsys.readouterr())

    return run_main
