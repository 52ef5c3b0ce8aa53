"""Short names for backbones and their layers. Needs no torch."""

from dataclasses import dataclass, field
from pathlib import Path

PIXELS_BACKBONE = "pixels"
LAST = "last"
"""The output of timm's `forward_features`, final norm included."""
HUB, FOLDER = "hf-hub:", "local-dir:"
"""How timm's names of a repository on the hub and of a folder start."""


@dataclass(frozen=True)
class Preset:
    """A timm model, with the layer names that papers use."""

    model: str
    last: str = LAST
    """What the last layer is called."""
    modules: dict[str, str] = field(default_factory=dict)
    """Layer name -> the module whose output it is."""


PRESETS = {
    "dinov2-reg": Preset("vit_small_patch14_reg4_dinov2.lvd142m"),
    "dinov2-base": Preset("vit_base_patch14_reg4_dinov2.lvd142m"),
    "dinov2": Preset("vit_small_patch14_dinov2.lvd142m"),
    # timm's own stride-16 feature is relu5_3, which has pool4's shape but is not pool4.
    "vgg16": Preset("vgg16.tv_in1k", "pool5", {"pool3": "features.16", "pool4": "features.23"}),
    "resnet50": Preset("resnet50.tv_in1k", "layer4"),
    "densenet121": Preset("densenet121.tv_in1k"),
    "resnet18": Preset("resnet18.a1_in1k", "layer4"),
}


def canonical(name: str) -> str:
    """A name with timm's usual spelling of its source."""
    source, colon, rest = name.partition(":")
    return source.lower().replace("hf_hub", "hf-hub") + colon + rest if colon else name


def find_preset(name: str) -> Preset:
    """The preset for any name of a backbone. Its `model` has no revision, and of a folder's path only the last part."""
    name = canonical(name)
    if name.startswith(FOLDER):
        return Preset(FOLDER + Path(name.removeprefix(FOLDER)).absolute().name)
    name = name.partition("@")[0] if name.startswith(HUB) else name
    name = name.removeprefix(f"{HUB}timm/").removeprefix("timm/")
    known = (preset for preset in PRESETS.values() if name in (preset.model, preset.model.partition(".")[0]))
    return PRESETS.get(name) or next(known, Preset(name))


def layer_names(backbone: str, layers: list[str]) -> list[str]:
    """One name for each of the layers, whichever of its names was used."""
    preset = find_preset(backbone)
    names = {LAST: preset.last} | {module: name for name, module in preset.modules.items()}
    return list(dict.fromkeys(names.get(layer, layer) for layer in layers))
