import re
import shlex

import pytest
import typer

from lapwave.cli import app

COMMANDS = typer.main.get_command(app).commands


def flags_in(text):
    return set(re.findall(r"--[a-z][a-z-]*", text))


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_is_short_and_its_examples_parse(lapwave, monkeypatch, name):
    monkeypatch.setenv("COLUMNS", "100")
    lines = lapwave(name, "--help").splitlines()
    assert len(lines) <= 42 and max(map(len, lines)) <= 100
    examples = [shlex.split(line) for line in lines if line.startswith(f"  lapwave {name}")]
    assert examples
    for example in examples:
        COMMANDS[name].make_context(name, example[2:])


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_names_each_flag_and_the_full_one_explains_it(lapwave, name):
    flags = {flag for each in COMMANDS[name].params for flag in each.opts if flag.startswith("--")}
    assert flags <= flags_in(lapwave(name, "--help"))
    explained = re.findall(r"^  (--[a-z-]+(?:, --[a-z-]+)?)", lapwave(name, "--help-all"), re.MULTILINE)
    assert flags == flags_in(" ".join(explained))


def test_no_summary_is_cut_short(lapwave):
    text = lapwave("--help")
    assert all(re.search(rf"^  {name} .*[^.]\.$", text, re.MULTILINE) for name in COMMANDS)
