import shutil

import pytest
from planted import write_photos

from cbctool import api
from cbctool.options import Compute, ConceptOptions, Extraction, TrainOptions


@pytest.fixture(scope="session")
def painted(tmp_path_factory):
    """Crops of two classes of painted objects, and a model of each head."""
    folder = tmp_path_factory.mktemp("painted")
    write_photos(folder / "crops", whole=False)
    common = {"extraction": Extraction("pixels"), "compute": Compute("cpu")}
    for head in ("cbc", "linear"):
        api.train(folder / "crops", folder / f"{head}.h5", options=TrainOptions(head, epochs=1), **common)
    options = TrainOptions("compnet", fresh=True, epochs=0)
    api.train(folder / "crops", folder / "compnet.h5", options=options, concepts=ConceptOptions(16), **common)
    api.combine(folder / "linear.h5", folder / "compnet.h5", folder / "gate.h5")
    return folder


@pytest.fixture
def studio(cbctool, painted):
    """Like `cbctool`, in a copy of what `painted` holds."""
    shutil.copytree(painted, ".", dirs_exist_ok=True)
    return cbctool
