"""export."""

from cbctool.export import write_onnx
from cbctool.model import load
from cbctool.runtime.files import StrPath, check_output, replacing, spare_artifact
from cbctool.runtime.progress import log


def export(model: StrPath, output: StrPath, *, weights: StrPath | None = None) -> None:
    """Write a model, backbone included, as one ONNX file. `weights` are the backbone's, in place of the hub's."""
    spare_artifact(output)
    check_output(output, [model, weights])
    loaded = load(model, "cpu", weights=weights)
    with replacing(output) as path:
        write_onnx(loaded, path)
    log.info(f"its input is float32 (batch, 3, {loaded.size}, {loaded.size}) in [0, 1]")
