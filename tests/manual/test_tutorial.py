"""The tutorial's calls, made as they stand to a real server. Each reply must hold what the page shows of it."""

import ast
import re
import shutil
from pathlib import Path

import pytest

from tests.fixtures import build
from tests.support import stdio_server

PAGE = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(encoding="utf-8")


def test_the_tutorial(tmp_path, fresh_home):
    pytest.importorskip("unicorn")
    weather = build("weather", "elf-x86-64")
    shutil.copy(weather.path, tmp_path)
    page = PAGE.replace("DECODER", f"{weather.symbols['unseal']:x}").replace(
        "SEALED", f"{weather.symbols['sealed']:x}"
    )
    steps = re.findall(r"```\n> (.*?)\n(.*?)\n```", page, re.DOTALL)
    assert len(steps) == 7
    with stdio_server(cwd=tmp_path, env={"BINLOUPE_REPLY_SECONDS": "120"}) as session:
        for text, shown in steps:
            call = ast.parse(text.replace("=true", "=True"), mode="eval").body
            reply = session.raw(call.func.id, **{k.arg: ast.literal_eval(k.value) for k in call.keywords})
            pieces = (re.escape(" ".join(piece.split())) for piece in re.split("[…\n]", shown))
            assert re.search(".*".join(pieces), " ".join(reply.content[0].text.split())), reply.content[
                0
            ].text
