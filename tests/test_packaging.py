"""What a wheel holds, and which way imports run."""

import ast
import shutil
import subprocess
import sys
import zipfile
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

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


def imports_of(file):
    """The modules of ours that a file imports, apart from those for type checking."""
    tree = ast.parse(file.read_text())
    tree.body = [
        node
        for node in tree.body
        if "TYPE_CHECKING" not in ast.unparse(getattr(node, "test", ast.Pass()))
    ]
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            yield resolve_name("." * node.level + (node.module or ""), package_of(file))


def test_imports_run_one_way_with_no_circle():
    graph = {}
    for layer, below in MAY_IMPORT.items():
        for file in (ROOT / layer).rglob("*.py"):
            graph[f"{package_of(file)}.{file.stem}"] = targets = set(imports_of(file))
            allowed = {layer, "names", "redaction", *below}
            assert {name.split(".")[1] for name in targets} <= allowed, file
    TopologicalSorter(graph).prepare()


USE = """
import vidgraph
reveal_type(vidgraph.open("s")["id"].spans()[0].start)
reveal_type(vidgraph.extract("videos", "s").failures)
reveal_type(vidgraph.read_frames("a.mp4").time)
vidgraph.extract("videos", "s", shard="0/2")
vidgraph.opne
"""


def test_a_built_wheel_has_every_file_and_is_typed(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for layer in [*MAY_IMPORT, "examples"]:
        shutil.copytree(ROOT / layer, source / layer, ignore=shutil.ignore_patterns("__pycache__"))
    for file in [
        *ROOT.glob("*.py"),
        *map(ROOT.joinpath, ["py.typed", "pyproject.toml", "README.md"]),
    ]:
        shutil.copy(file, source)
    cluster = (".sbatch", "Dockerfile", "rayjob.yaml", "pyproject.toml", "README.md")
    files = (
        file for file in source.rglob("*") if file.is_file() and not file.name.endswith(cluster)
    )
    expected = {f"vidgraph/{file.relative_to(source)}" for file in files}
    pip = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--quiet", "-w", tmp_path, source]
    subprocess.run(pip, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert expected <= set(wheel.namelist())
        wheel.extractall(site)
    options = {"cwd": tmp_path, "env": {"PYTHONPATH": site}, "capture_output": True, "text": True}
    example = [sys.executable, "-c", "import vidgraph.examples.options as o; print(o.__file__)"]
    assert subprocess.run(example, **options).stdout.startswith(str(site))

    (tmp_path / "use.py").write_text(USE)
    slow = "torch", "torchvision", "timm", "ray", "numba", "scipy", "transformers", "pyarrow", "av"
    skipped = ",".join(f"{name}.*" for name in slow)
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\n[mypy-{skipped}]\nfollow_imports = skip\nfollow_imports_for_stubs = true\n"
    )
    found = subprocess.run([sys.executable, "-m", "mypy", "use.py"], **options).stdout
    for fact in 'float"', "dict[", "float64", '"shard"', '"opne"', "Found 2 errors":
        assert fact in found, found


def test_planning_and_decoder_processes_import_no_heavy_library():
    program = (
        "import sys, vidgraph.jobs.cli, vidgraph.jobs.extract, vidgraph.pipeline.read_frames\n"
        "print(*{'torch', 'ray', 'scipy', 'timm', 'zarr'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []
