import csv
import io
import json
import logging
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer

from ontolore import Lore
from ontolore.interfaces.cli.app import app

DOCS_DIRECTORY = Path(__file__).parents[3] / "docs"


def run_python(*arguments, stdin=None):
    return subprocess.run([sys.executable, "-P", *arguments], input=stdin, capture_output=True, text=True)


def list_commands():
    """Return each command by its full name, such as "rules add"."""
    commands = dict(typer.main.get_command(app).commands)
    rules_group = commands.pop("rules")
    return commands | {f"rules {name}": command for name, command in rules_group.commands.items()}


def list_options(command):
    return [option for parameter in command.params for option in parameter.opts if option.startswith("-")]


def test_commands_write_text_and_json(run_command, learned, write, no_media):
    table_path = write("torches.csv", "Review;Sentiment\nsturdy and great;POS\nflimsy junk;NEG\nno label;\n;POS\n")
    facts_path = write("facts.ttl", "task:films a <x:Art> .")
    rule_path = write("no-media.rq", no_media)
    commands = [
        (["learn", table_path, "--tag", "sector=hardware"], "1 unlabelled, 1 skipped"),
        (["tasks"], "sector=media"),
        (["evaluate", table_path], "were in the training data"),
        (["explain", "--task", "torches", "flimsy"], "torches (1 NEG)"),
        (["rules", "try", rule_path], "kettles: loses films"),
        (["rules", "add", rule_path], "Added no-media"),
        (["rules", "list"], "no-media"),
        (["rules", "show", "no-media"], "CONSTRUCT"),
        (["rules", "test"], "0 failed"),
        (["why", "kettles", "--source", "films"], 'films sector "media"'),
        (["why", "kettles", "--term", "excellent"], "generally signals lore:Positive"),
        (["why", "kettles"], "may not use films"),
        (["query", "SELECT ?word { ?t lore:text ?word ; lore:generallySignals ?c }"], "excellent"),
        (["tag", "films", "sector="], "gains films"),
        (["import", facts_path], "1 triple added"),
        (["export", "--asserted"], "x:Art"),
        (["check"], "is consistent"),
        (["refresh"], "gains torches"),
        (["compact"], "superseded"),
    ]
    for arguments, expected in commands:
        assert expected in run_command(*arguments).out
        assert json.loads(run_command(*arguments, "--json").out)
    for arguments in (["retract", facts_path], ["rules", "remove", "no-media"], ["forget", "torches"]):
        assert "nothing was stored" in run_command(*arguments, "--dry-run").out
        assert json.loads(run_command(*arguments, "--json").out)["dry_run"] is False


def test_predict_appends_csv_columns(run_command, learned, write):
    path = write("in.csv", 'id,text,label\n007,"sturdy,\nreliable",x\n8,,y\n9,=flimsy(junk),z\n')
    output = run_command("predict", path, "--task", "kettles").out
    rows = list(csv.DictReader(io.StringIO(output)))
    assert [(row["id"], row["label"], row["evidence"]) for row in rows] == [
        ("007", "x", "true"),
        ("8", "y", "false"),
        ("9", "z", "true"),
    ]
    assert [(row["text"], row["predicted_label"]) for row in rows[::2]] == [
        ("sturdy,\nreliable", "positive"),
        ("'=flimsy(junk)", "negative"),
    ]


def test_predict_writes_json_lines_for_stdin(learned):
    arguments = ["predict", "-", "--task", "kettles", "--json", "--kb", learned.folder]
    process = run_python("-m", "ontolore", *arguments, stdin="sturdy, reliable\nflimsy junk\n")
    first, second = map(json.loads, process.stdout.splitlines())
    assert list(first) == ["label", "scores", "model", "evidence"]
    assert (first["label"], second["label"], first["model"]) == ("positive", "negative", "student")


def test_query_formats(run_command, learned, write):
    path = write("names.rq", "SELECT ?task ?name { ?task tag:sector 'media' ; lore:name ?name }")
    assert run_command("query", path).out.split() == ["task", "name", "task:films", "films"]
    assert run_command("query", path, "--format", "csv").out == "task,name\nurn:ontolore:task:films,films\n"
    assert json.loads(run_command("query", path, "--format", "json").out)["head"] == {"vars": ["task", "name"]}
    assert "task:films" in run_command("query", "DESCRIBE task:films", "--format", "turtle").out
    assert "CONSTRUCT" in run_command("query", path, "--format", "turtle", status=2).err
    assert "bad.rq, line 2" in run_command("query", write("bad.rq", "SELECT *\n{ ?s ?p }"), status=2).err


def test_main_exit_statuses(run_command, learned, write, no_media):
    assert "Did you mean kettles" in run_command("why", "kettle", status=2).err
    assert "id, body, queue" in run_command("learn", write("t.csv", "id,body,queue\n1,hi there,a\n"), status=2).err
    assert "broken axiom" in run_command("check", write("bad.ttl", "task:films a lore:Term ."), status=1).out
    write("r.test.toml", "[wrong]\nexpect = 'task:a lore:forbiddenFor task:b .'")
    assert "1 failed" in run_command("rules", "test", write("r.rq", no_media), status=1).out


def test_read_commands_import_no_heavy_library(learned):
    script = (
        "import sys; from ontolore.interfaces.cli import main\n"
        "try: main(sys.argv[1:])\n"
        "finally: print(sorted({'numba', 'numpy', 'rdflib', 'torch'} & set(sys.modules)))"
    )
    assert run_python("-c", script, "--help").stdout.endswith("[]\n")
    for arguments in (["tasks"], ["query", "ASK {}"], ["export", "--ontology"]):
        assert run_python("-c", script, *arguments, "--kb", learned.folder).stdout.endswith("[]\n")


def test_ray_option_reports_unsupported_python(run_command, learned, monkeypatch):
    monkeypatch.setattr("ontolore.supervisor.cluster.client.find_spec", lambda _: None)
    monkeypatch.setattr("ontolore.supervisor.cluster.client.sys", SimpleNamespace(version_info=(3, 15, 1)))
    assert "Python 3.15, for which Ray has no build" in run_command("refresh", "--ray", "local", status=2).err


@pytest.mark.skipif(not find_spec("triton"), reason="torch installs Triton only on Linux")
def test_main_exits_without_triton_leak_reports():
    process = run_python("-c", "import triton; from ontolore.interfaces.cli import main; main()", "--help")
    assert (process.returncode, process.stderr) == (0, "")


def test_demo_shows_main_workflow(run_command):
    output = run_command("demo", "--encoder", "google/bert_uncased_L-2_H-128_A-2").out
    for expected in ("flashlights: gains", "flashlights may not use films", "Trained google/bert", "loud"):
        assert expected in output


def test_verbose_shows_module_loggers(run_command, monkeypatch):
    def log_at_each_level(_lore):
        module_logger = logging.getLogger("ontolore.example")
        module_logger.debug("debug record")
        module_logger.info("info record")
        module_logger.warning("warning record")
        logging.getLogger("ontolore").info("user notice")
        return []

    monkeypatch.setattr(Lore, "tasks", log_at_each_level)
    verbose_output = run_command("tasks", "--json", "--verbose")
    assert verbose_output.out == "[]\n"
    assert [line.partition("] ")[2] for line in verbose_output.err.splitlines()] == [
        "DEBUG ontolore.example: debug record",
        "INFO ontolore.example: info record",
        "WARNING ontolore.example: warning record",
        "INFO ontolore: user notice",
    ]
    assert run_command("tasks", "--json").err == "warning record\nuser notice\n"


@pytest.mark.parametrize("option", ["--verbose", "--json", "--kb my-kb"])
def test_common_option_before_command_shows_remedy(run_command, option):
    output = run_command(*option.split(), "tasks", status=2)
    assert f"must follow the command's name, as in: ontolore tasks {option}" in output.err


def test_commands_accept_common_options():
    for name, command in list_commands().items():
        assert {"--kb", "--json", "--verbose"} <= set(list_options(command)), name


def test_commands_and_options_are_documented():
    documentation = "".join(path.read_text("utf-8") for path in DOCS_DIRECTORY.rglob("*.md"))
    for name, command in list_commands().items():
        assert f"`{name}" in documentation
        assert [option for option in list_options(command) if option not in documentation] == []
