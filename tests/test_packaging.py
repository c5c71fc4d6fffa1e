"""What a wheel holds, and which way imports run."""

import ast
import subprocess
import sys
import tomllib
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "jobs": {"pipeline", "extractors", "store", "manifests"},
    "pipeline": {"extractors", "store", "manifests"},
    "extractors": set(),
    "store": set(),
    "manifests": set(),
}


def package_of(file):
    return ".".join(["vidgraph", *file.relative_to(ROOT).parent.parts])


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {package_of(file) for layer in MAY_IMPORT for file in (ROOT / layer).rglob("*.py")}
    assert set(listed) == {"vidgraph", *found}


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_run_one_way(layer):
    for file in (ROOT / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                target = resolve_name("." * node.level + (node.module or ""), package_of(file))
                assert target.split(".")[1] in {layer, "redaction", *MAY_IMPORT[layer]}, file


def test_planning_and_decoder_processes_import_no_heavy_library():
    program = (
        "import sys, vidgraph.jobs.cli, vidgraph.jobs.extract, vidgraph.pipeline.video.sources\n"
        "print(*{'torch', 'ray', 'scipy', 'timm', 'zarr'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []
