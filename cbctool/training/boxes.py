"""Calibrating `locate` on the boxes of training photos."""

from dataclasses import replace

import numpy as np
import torch

from cbctool.backbones.pipeline import FeatureExtractor
from cbctool.backbones.runner import runner_for
from cbctool.classifier import Classifier
from cbctool.data.images import PhotoSet
from cbctool.data.scenes import boxed_scenes
from cbctool.locating.calibration import Outcome, fit_intercept
from cbctool.locating.fitting import held_out_sample, without_images
from cbctool.locating.objects import locate_objects
from cbctool.metrics.detection import are_right
from cbctool.option_groups.common import DEFAULT_MIN_PROBABILITY
from cbctool.parts.dataset import FeatureDataset
from cbctool.runtime.progress import log
from cbctool.store.model import ModelRecord
from cbctool.training.data import TrainingData
from cbctool.training.workspace import Workspace

MAX_PHOTOS = 50


@torch.no_grad()
def calibrated_on_boxes(
    record: ModelRecord, prepared: TrainingData, data: FeatureDataset, work: Workspace
) -> ModelRecord:
    """The record with the finder's intercept fitted to some whole photos, if the training data is photos with boxes."""
    photos, seed = prepared.source, work.compute.seed
    if not isinstance(photos, PhotoSet):
        return record
    held_out = held_out_sample(data, MAX_PHOTOS, seed, np.array([photo.box is not None for photo in photos.photos()]))
    if not held_out.any():
        return record
    classifier = Classifier(record).to(work.device)
    assert classifier.finder
    finder = without_images(classifier.finder, data, held_out, classifier.head.object_model.foreground, seed)
    classifier.finder = finder
    backbone = FeatureExtractor.of(prepared.runner or runner_for(prepared.spec, work.extraction, work.device))
    outcomes = []
    for picture, objects in boxed_scenes(photos.with_other_objects(held_out), record.classes):
        found = locate_objects(classifier, backbone, picture, DEFAULT_MIN_PROBABILITY)
        right = are_right([(one.label, picture.pixel_box(one.box)) for one in found], objects)
        outcomes += [Outcome(one.evidence, one.class_probability, is_right) for one, is_right in zip(found, right)]
    log.info(f"calibrated `locate` on {len(outcomes)} of its answers in photos with boxes")
    intercept = np.array([fit_intercept(outcomes, float(finder.intercept))], np.float32)
    return replace(record, finder=record.finder | {"intercept": intercept})
