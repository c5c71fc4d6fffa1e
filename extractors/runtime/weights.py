"""Finding, hashing and loading weights. Finding cached weights imports no torch."""

from __future__ import annotations

import hashlib
import logging
import os
import pickle
from argparse import Namespace
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from zipfile import BadZipFile, ZipFile

from ..errors import ModelError
from .downloads import Checksum, download

if TYPE_CHECKING:
    from torch import Tensor, nn

log = logging.getLogger(__name__)

HOW_TO_SUPPLY = "Download it elsewhere, and set `weights` to its path"
TORCHVISION_URL = "https://download.pytorch.org/models/"
# Where training scripts keep the weights in a checkpoint, and what their wrappers put before names.
STATE_KEYS = ("state_dict", "model", "model_state_dict", "model_state")
WRAPPER_PREFIXES = ("module.", "_orig_mod.")


def local_file(path: str | Path) -> Path:
    """A weights file that the user named."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise ModelError(f"{file}: no such weights file")
    return file


def cached_hub_file(repo: str, filenames: tuple[str, ...]) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    for filename in filenames:
        try:
            found = try_to_load_from_cache(repo, filename)
        except ValueError:  # not a repository's name
            return None
        if isinstance(found, str):
            return Path(found)
    return None


def hub_file(repo: str, *filenames: str) -> Path:
    """The first of these files that a Hugging Face repository has. The cache is asked first."""
    if found := cached_hub_file(repo, filenames):
        return found
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    cause = "the repository has no such file"
    for filename in filenames:
        try:
            return Path(hf_hub_download(repo, filename))
        except RemoteEntryNotFoundError:
            continue
        except Exception as error:  # the hub client passes on its HTTP library's own errors
            cause = first_line(error)
            break
    raise ModelError(f"cannot get {filenames[0]} of {repo} from the hub ({cause}). {HOW_TO_SUPPLY}")


def url_file(url: str, has_checksum: bool = True) -> Path:
    """A download, kept where torch.hub keeps its own, so that torchvision's copies are found.

    With `has_checksum`, hex digits at the end of the file's name are the start of its hash.
    """
    caches = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"))
    home = Path(os.environ.get("TORCH_HOME", caches / "torch")).expanduser()
    path = home / "hub" / "checkpoints" / Path(urlsplit(url).path).name
    checksum = Checksum.in_name(path.name) if has_checksum else None
    try:
        with suppress(FileNotFoundError):
            if _is_sound(path, checksum, path.stat().st_ctime_ns):
                return path
            log.warning("%s is cut or damaged, and is downloaded again.", path)
            path.replace(f"{path}.damaged")
        download(url, path, checksum)
    except OSError as error:
        raise ModelError(f"cannot get {url} ({first_line(error)}). {HOW_TO_SUPPLY}") from error
    return path


@cache
def _is_sound(path: Path, checksum: Checksum | None, changed: int) -> bool:
    """torch.hub keeps a download that was cut, so what is in its cache cannot be trusted."""
    if checksum and checksum.fits(path):
        return True
    try:
        with ZipFile(path) as archive:
            is_whole = archive.testzip() is None
    except BadZipFile:
        with path.open("rb") as file:
            return not checksum and file.read(2) not in (b"PK", b"")
    if is_whole and checksum:  # somebody put it there, so it is not ours to overwrite
        log.warning("Using %s, which is not the file that is published under that name.", path)
    return is_whole


def digest(path: str | Path) -> str:
    """SHA-256 of a file, in hex. The hub's cache names large files by it, so those are checked."""
    with (file := local_file(path)).open("rb") as opened:
        found = hashlib.file_digest(opened, "sha256").hexdigest()
    blob = file.parent / file.readlink() if file.is_symlink() else file
    is_hubs = "snapshots" in file.parts and blob.parent.name == "blobs"
    if is_hubs and len(blob.name) == len(found) and blob.name != found:
        raise ModelError(f"{file} is damaged. Delete {blob.resolve()} to have it downloaded again")
    return found


def read_checkpoint(path: str | Path) -> dict[str, Tensor]:
    """The tensors of a safetensors or PyTorch file, by name. Runs no code from the file."""
    import torch
    from safetensors.torch import load_file

    file = local_file(path)
    state: Any
    try:
        if file.suffix == ".safetensors":
            state = load_file(file)
        else:
            # torchvision's and timm's training scripts save their arguments beside the weights.
            with torch.serialization.safe_globals([Namespace]):
                state = torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ModelError(
            f"{file} is not a plain checkpoint: it is damaged, or holds Python objects whose "
            "loading could run code. Save the model's state_dict() alone"
        ) from error
    except Exception as error:  # a damaged file fails in many ways
        raise ModelError(f"{file} is not a readable checkpoint ({first_line(error)})") from error
    if isinstance(state, Mapping):
        state = next((state[k] for k in STATE_KEYS if isinstance(state.get(k), Mapping)), state)
        state = {name: value for name, value in state.items() if torch.is_tensor(value)}
    if not isinstance(state, dict) or not state:
        raise ModelError(f"{file} holds no named tensors. Save the model's state_dict()")
    for prefix in WRAPPER_PREFIXES * 2:  # in either order
        if all(name.startswith(prefix) for name in state):
            state = {name.removeprefix(prefix): value for name, value in state.items()}
    return state


def load_exactly(module: nn.Module, state: Mapping[str, Tensor], origin: str | Path) -> None:
    """Load every tensor of `module` from `state`, which must hold no others."""
    # Batch norm's step counter plays no part in inference, and only some formats keep it.
    own, given = (
        {name: value for name, value in each.items() if not name.endswith("num_batches_tracked")}
        for each in (module.state_dict(), state)
    )
    misfits = {
        "missing": [name for name in own if name not in given],
        "unexpected": [name for name in given if name not in own],
        "of the wrong shape": [
            f"{name} is {tuple(given[name].shape)}, not {tuple(value.shape)}"
            for name, value in own.items()
            if name in given and given[name].shape != value.shape
        ],
    }
    found = [f"{len(names)} {kind} ({names[0]})" for kind, names in misfits.items() if names]
    if found:
        raise ModelError(f"{origin} does not fit the model. Tensors: {'; '.join(found)}")
    for name, value in own.items():
        value.copy_(given[name])


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
