"""cbctool import."""

from typing import Annotated

import typer

from cbctool import api
from cbctool.cli.command import Output, argument
from cbctool.cli.streams import Streams, binary


def run(
    *,
    source: Annotated[str, argument("FILE", "A checkpoint, or a timm model's name.")],
    output: Output = None,
    classes: Annotated[
        str | None, typer.Option(metavar="FILE", help="A class name a line, in order; or 'imagenet'. Default: numbers.")
    ] = None,
    streams: Streams,
) -> None:
    """Turn another tool's class weights into a model for scg and wordnet-score.

    It reads CBC 2019 (Keras HDF5), CBC 2025, PIP-Net, ProtoPNet, CaBRNet, and the last linear layer of timm and
    torchvision models. Checkpoints are loaded as weights only, so a pickled module must be saved as a state dict
    first. A timm model of 1,000 classes gets ImageNet's names.

    Examples:
      cbctool import resnet18 | cbctool scg --top 156 | cbctool wordnet-score
      cbctool import pipnet.pth --classes birds.txt -o pipnet.h5
    """
    target = binary(output)
    api.import_model(streams.file(source, "the weights"), target, classes=classes and streams.file(classes))
