"""What held-out images lose without each part. Shapes: N images, C classes and K parts."""

import torch
from torch import Tensor

MAX_EXPONENT = 80.0


def importance(logits: Tensor, terms: Tensor, owners: Tensor, labels: Tensor) -> Tensor:
    """I_k = sum over classes of the mean fall in the probability of the right class, when part k tells nothing.

    The part's term of its owner's logit is then its mean term in the images of the other classes. So I_k = 0.1 is what
    one class loses if each of its images loses 10 points. (N, C), (N, K), (K,), (N,) -> (K,).
    """
    probabilities, is_own = logits.softmax(1), labels[:, None] == owners
    weights = 1 / labels.bincount()[labels]
    neutral = weights @ (terms * ~is_own) / (weights @ (~is_own).to(weights)).clamp_min(1e-12)
    factor = (neutral - terms).clamp(-MAX_EXPONENT, MAX_EXPONENT).exp()  # on the owner's odds
    right, of_owner = probabilities.gather(1, labels[:, None]), probabilities[:, owners]
    without = right * torch.where(is_own, factor, 1) / (1 - of_owner + of_owner * factor)
    return weights @ (right - without.clamp_max(1))
