from typing import Annotated

import pytest
import typer
from typer.testing import CliRunner

from lapwave.cli.flags import Flags, Given, with_flags
from lapwave.learn.options import NetworkOptions, declare, with_options


@with_options
class Grown(NetworkOptions):
    skip_every: int | None = declare("Layers between two skips.", int, "N", "count", default=None)
    bias: bool = declare("Add a bias.", bool, default=True)
    conv: object = declare("A layer of one's own.", default=None)


def invoke(*arguments):
    def command(settings: Annotated[Given, Flags(Grown).without("heads")], name: str = "") -> None:
        print(settings, name)

    app = typer.Typer(add_completion=False)
    app.command()(with_flags(command))
    return CliRunner().invoke(app, arguments)


def test_a_declared_option_is_a_flag_and_only_the_given_ones_are_passed():
    assert invoke("--name", "x").stdout == "{} x\n"
    said = invoke("--skip-every", "2", "--no-bias", "--dropout", "0").stdout
    assert said == "{'dropout': 0.0, 'skip_every': 2, 'bias': False} \n"
    text = invoke("--help").stdout
    assert "Do not add a bias." in text and "--conv" not in text and "--heads" not in text


@pytest.mark.parametrize("flag", ["--seed", "--time-limit", "--hidden"])
def test_a_bad_value_is_refused_before_anything_is_read(lapwave, flag):
    assert f"{flag} must be" in lapwave("train", "--edges", "absent.csv", "--out", "run", flag, -1, status=1)


@pytest.mark.parametrize("command", [["inspect"], ["import", "--out", "store"]])
def test_commands_that_compute_on_the_cpu_take_a_device(lapwave, tmp_path, command):
    (tmp_path / "e.csv").write_text("from,to\na,b\n")
    (tmp_path / "n.csv").write_text("id,size\na,1\nb,2\n")
    command = [*command, "--edges", "e.csv", "--nodes", "n.csv", "--device"]
    assert "no device 'cuda:99'" in lapwave(*command, "cuda:99", status=1)
    assert "Read 2 nodes" in lapwave(*command, "cpu")
