"""A batch of images as small pictures, with black and white where the tensor means them to be."""

from __future__ import annotations

import torch

from hfdoctor_nb.subject.tensors import Spec
from hfdoctor_nb.watch.copies import coarse

MOST_THUMBNAILS = 256
LARGEST_NORMALIZED = 16  # An image with larger values is taken to count from 0 to 255.


def thumbnails_of(given: torch.Tensor | Spec) -> torch.Tensor | None:
    """As uint8, (rows, height, width, 3). None for what is no batch of images."""
    if isinstance(given, Spec):
        images = given.preview
    else:
        has_pixels = given.is_floating_point() or given.dtype is torch.uint8
        is_images = has_pixels and given.dim() == 4 and given.shape[1] in (1, 3) and not given.is_meta
        images = coarse(given.detach()[:MOST_THUMBNAILS]) if is_images and given.numel() else None
    if images is None or not images.numel():
        return None
    images = images.float().nan_to_num(0, 0, 0).expand(-1, 3, -1, -1)
    black, white = (end.reshape(-1, 1, 1, 1) for end in _ends(images.amin((1, 2, 3)), images.amax((1, 2, 3))))
    return (255 * (images - black) / (white - black)).round().to(torch.uint8).permute(0, 2, 3, 1).contiguous()


def _ends(lows: torch.Tensor, highs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Black and white for each image. The batch shares one scale, but for images that were left unnormalized."""
    is_large = torch.maximum(-lows, highs) > LARGEST_NORMALIZED
    if 2 * is_large.sum() > len(lows):
        is_large |= lows >= 0  # only dark
    black, white = torch.zeros_like(lows), torch.ones_like(highs)
    for rows, usual in ((is_large, [(0, 255)]), (~is_large, [(0, 1), (-1, 1)])):
        if rows.any():
            low, high = lows[rows].min().item(), highs[rows].max().item()
            fitting = (scale for scale in usual if scale[0] <= low and high <= scale[1])
            black[rows], white[rows] = next(fitting, (min(low, 0), max(high, 1)))
    return black, white
