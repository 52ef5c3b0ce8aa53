"""What a backbone's name stands for: a model of timm's registry, of a repository on the hub, or of a folder."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from cbctool.backbones.hub import commit_of, hub_file
from cbctool.backbones.presets import FOLDER, HUB, PIXELS_BACKBONE, PRESETS, canonical, find_preset
from cbctool.errors import InputError, cause, listing, suggestion
from cbctool.store.spec import FeatureSpec

CONFIG_FILE = "config.json"
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin", "pytorch_model.pth", "model.pth")
CONFIG_KEYS = ("mean", "std", "input_size", "fixed_input_size", "num_classes", "first_conv", "classifier")
"""What building a network takes from timm's `pretrained_cfg`. The other keys could name files and addresses."""
ARGUMENTS_THAT_NAME_FILES = ("checkpoint_path", "cache_dir", "pretrained_cfg_overlay")


@dataclass(frozen=True)
class Source:
    """How to build a network, and where its pretrained weights are."""

    name: str
    architecture: dict[str, Any] = field(default_factory=dict)
    """As in a FeatureSpec. Empty for a model of the registry."""
    revision: str | None = None
    """The repository and the commit of that architecture, as OWNER/NAME@COMMIT."""
    folder: Path | None = None

    @classmethod
    def of(cls, spec: FeatureSpec) -> "Source":
        """That of a recorded space."""
        return cls(spec.backbone, spec.architecture, spec.revision)

    def config(self) -> Any:
        """timm's description of the weights and their preprocessing."""
        import timm

        if self.architecture:
            described = self.architecture["config"]
            return timm.models.PretrainedCfg(**{key: described[key] for key in CONFIG_KEYS if key in described})
        if (config := _registered(self.name)) is None:
            remedy = suggestion(self.name, [*PRESETS, PIXELS_BACKBONE, *timm.list_pretrained()])
            remedy = f"for a model on the hub, write {HUB}{self.name}" if "/" in self.name else remedy
            raise InputError(f"there is no backbone '{self.name}'; {remedy}")
        return config

    def arguments(self) -> dict[str, Any]:
        """For `timm.create_model`."""
        if not self.architecture:
            return {"model_name": self.name, "num_classes": 0}
        # With its classifier a network is loaded strictly, so that weights which it has no place for are an error.
        config, given = self.config(), self.architecture["arguments"]
        fixed = {"model_name": self.architecture["name"], "pretrained_cfg": config.to_dict(remove_null=False)}
        return {"in_chans": config.input_size[0]} | given | dict.fromkeys(ARGUMENTS_THAT_NAME_FILES) | fixed

    def weights(self) -> tuple[Path, str | None]:
        """The file of the weights, downloaded if need be, and its revision if it is from the hub."""
        if self.folder:
            if not (files := [path for name in WEIGHT_FILES if (path := self.folder / name).is_file()]):
                raise InputError(f"{self.folder} has none of {listing(WEIGHT_FILES)}; name the file with --weights")
            return files[0], None
        config = self.config()
        if self.architecture and self.revision:
            repository, commit = self.revision.split("@")
            name = f"{HUB}{self.revision}"
        elif config.hf_hub_id:
            repository, commit, name = config.hf_hub_id, "main", self.name
        elif config.url:
            return _from_address(config.url), None
        else:
            raise InputError(f"{self.name} has no weights on the hub to `fetch`; give a file of them with --weights")
        remedy = f"on a machine with a network run `cbctool fetch {name} -o FILE`, then pass that file with --weights"
        path = hub_file(repository, commit, WEIGHT_FILES, remedy)
        return path, f"{repository}@{commit_of(path)}"


def _registered(name: str) -> Any:
    """The description of a model of timm's registry, or None."""
    import timm

    name = timm.models.get_deprecated_models().get(name) or name
    try:
        return (timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()) if timm.is_model(name) else None
    except RuntimeError:  # a known architecture with an unknown tag
        return None


def _from_address(url: str) -> Path:
    """A few of timm's models are not on the hub. They are kept where timm keeps them."""
    path = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(url, str(path), progress=False)
    except OSError as error:
        raise InputError(f"cannot download {url} ({cause(error)[:80]}); pass that file with --weights") from error
    return path


def _architecture(path: Path, label: str) -> dict[str, Any]:
    """From a config.json of timm's. Early ones have the keys of `pretrained_cfg` at the top."""
    import timm

    try:
        saved = json.loads(path.read_bytes())
        name, config = saved["architecture"], saved.get("pretrained_cfg", {}) | saved
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{label} has no {CONFIG_FILE} that names a timm architecture; name a timm model") from error
    if not timm.is_model(name):
        raise InputError(f"{label} is a {name}, which timm {timm.__version__} does not have; upgrade timm")
    config = {key: config[key] for key in CONFIG_KEYS if key in config}
    return {"name": name, "arguments": saved.get("model_args") or {}, "config": config}


def find_source(backbone: str) -> Source:
    """For a preset, or any name that `timm.create_model` takes."""
    backbone, name = canonical(backbone), find_preset(backbone).model
    if backbone.startswith(FOLDER):
        folder = Path(backbone.removeprefix(FOLDER))
        return Source(name, _architecture(folder / CONFIG_FILE, str(folder)), folder=folder)
    repository, _, revision = backbone.removeprefix(HUB).partition("@")
    if not backbone.startswith(HUB) or (not revision and _registered(name)):
        return Source(name)
    remedy = f"on a machine with a network download the repository, then name its copy as {FOLDER}PATH"
    path = hub_file(repository, revision or None, [CONFIG_FILE], remedy)
    return Source(name, _architecture(path, repository), f"{repository}@{commit_of(path)}")
