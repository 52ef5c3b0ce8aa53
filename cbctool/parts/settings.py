"""Tuned numbers. A model stores them under `tuning`, so that changing one here changes no stored model.

Bounds on work and memory, such as the sizes of samples, stand beside the code that they bound.
"""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Fitting:
    """Numbers that only fitting reads."""

    middle: float = 0.2
    """The object is seeded from the cells within this share of the side from the image's centre."""
    rounds: tuple[int, int] = (6, 20)
    """The foreground is tested after this many rounds of relabelling, since even a texture's cells split clearly in the
    end. If it passes it goes on to the second number, which sheds what it has learnt of places in the frame."""
    separation: float = 3.7
    """There is an object if the two sides' scores lie this many deviations apart. Halves of a uniform spread have
    3.46, and of a normal one 2.65."""
    core: float = 0.25
    """The foreground score above which a cell is well inside the object. The two sides have means of 1 and -1."""
    ridge: float = 2.0
    """The penalty on the regression of the object's cells on their surroundings, in mean variances."""
    shrinkage: float = 0.5
    """What whitening adds to the scatter within a class's part, in mean variances."""
    distrust: float = 10.0
    """Whitening also takes what the surroundings add for noise, with this weight on its main direction."""
    parts: int = 5
    """Parts a class."""
    correction: float = 3.0
    """The length of the steps that move the parts of confused classes apart."""
    least: float = 0.03
    """The least share of a class's cells that counts as object. Without an object, the focus starts from this share."""
    bandwidth: float = 0.2
    """A part's detector is the mode of its peaks in its class's photos, under a kernel of this width in cosine."""
    leeway: tuple[float, float] = (1.75, 0.1)
    """A part is found down to this many deviations below its mean match in the photos of its own class or, if that is
    more, this share of the way down to an average cell."""
    specific: float = 0.27
    """A part is never found below this share of the way from an average cell's cosine up to 1."""
    clear: float = 2.0
    """A CBC's class reasons on the absence of a part that it matches this many deviations worse than the owner does."""
    sure: float = 0.5
    """The finder learns the objects from the cells above this foreground score. Those below also hold things that only
    look like an object, which a scene is full of."""
    concepts: tuple[int, int] = (16, 48)
    """The fewest and the most concepts of a class's own, in a CompNet and in the finder."""
    background: float = 0.25
    """The background has at most this share of the number of concepts."""
    frame_penalty: float = 80.0
    """How strongly the finder's regression of a cell's place in its object ignores its place in the frame."""
    harder: float = 1.0
    """How much lower a box's log odds are in a real scene, with its unknown things, than in a pasted one."""
    rare: float = 0.05
    """The share of held-out images that are not known, and of their cells that are taken for occluded."""
    floors: tuple[float, float] = (0.2, 0.02)
    """A CompNet's default --floor for convolutional networks, and for transformers, in which an occluder changes the
    visible cells too."""
    active: int = 2
    """The most concepts that a cell of the hard CompNet shows."""
    viewpoint_gain: float = 0.05
    """A CompNet's class gets another viewpoint only if that adds this much log-likelihood a position."""
    viewpoint_images: int = 12
    """It also needs this many images for each."""
    inverse_ridge: float = 200.0
    """The linear head's C in scikit-learn, for vectors of unit length."""
    sharpness: float = 20.0
    """Training takes the cross-entropy of this many times a score."""
    rate: float = 0.04
    """Adam's rate for a direction among D features is this over the root of D, and for a logit this itself."""


@dataclass(frozen=True)
class Reading:
    """Numbers with which a model reads the class from an image."""

    edge: float = 10.0
    """A cell counts as object with the weight sigmoid(edge x its foreground score)."""
    softness: float = 0.05
    """How far below the best cosine a cell still counts towards a part."""
    unhidden: float = 0.25
    """A CompNet goes by its parts while at most this share of the image looks hidden, and by its mixtures from twice
    that share on."""
    reach: float = 0.16
    """A part's box is drawn around the heat within this share of the side from its peak."""


@dataclass(frozen=True)
class Finding:
    """Numbers with which a model finds objects in a scene. Matches are on the finder's scale, and places and sides are
    shares of an object's side."""

    zoom: float = 1.5
    """A scene's lattice is this many times as fine as the model's own. Its tiles have an aspect of at most zoom^2."""
    tile_step: float = 0.75
    """Tiles start at most this share of their length apart."""
    sharpness: float = 15.0
    """Of the soft maximum over a class's concepts, in the finder and in a CompNet's segmenter."""
    seen: float = 0.25
    """The share of a class's concepts that one view of it is expected to show."""
    blur: float = 0.4
    """In cells, the Gaussian mean over the matches."""
    floor: float = 0.5
    """The least match that counts: with a class it starts an object, and with the background it is no occluder."""
    share: float = 0.7
    """An object's other cells need this share of its peak match, since an occluder lowers all of its matches."""
    outliers: float = 0.1
    """The share of an object's matches or places that its peak or its ends leave out, and of a frame that is not worth
    cropping off."""
    drop: float = 0.5
    """Touching objects are parted where their cells' places fall by this much."""
    contained: float = 0.8
    """A box that has this share of itself inside a likelier one of its class is a piece of that object."""
    box_weights: tuple[float, float] = (6.5, 0.7)
    """The weights of a crop's familiarity and of its log strength in the log odds that its box is right."""
    scene_gain: tuple[float, float, float] = (-0.06, 0.6, 0.15)
    """A photo is cropped to its object if that makes it this much more familiar: in any case, for each share of the
    photo that could be an occluder, and if the rest matches the classes too."""


FITTING, READING, FINDING = Fitting(), Reading(), Finding()


def tuning() -> dict[str, Any]:
    """What a new model stores."""
    return {"fitting": asdict(FITTING), "reading": asdict(READING), "finding": asdict(FINDING)}
