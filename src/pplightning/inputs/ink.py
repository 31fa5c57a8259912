"""Making a drawn or photographed character look like MNIST's: light, centred, on black."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_WORKING_SIDE = 160
_INKED_BORDER = 0.2  # the share of a page's border that ink and specks may cover
_BOX = 20 / 28  # MNIST fits each digit in 20 of its 28 pixels


def light_on_dark(images: Tensor, seen: Tensor | None = None) -> Tensor:
    """Invert those of (n, 1, height, width) that are plainly ink on paper; paper becomes black."""
    paper, dark_ink = _paper(images if seen is None else images.where(seen, torch.nan))
    if not dark_ink.any():
        return images
    depth = (paper - images).clamp(min=0) * (1 if seen is None else seen)
    depth = depth / depth.amax((1, 2, 3), keepdim=True)
    # Paper is light all round its border. If much of the border is dark, this is a dark image with
    # light damage at its edge, and must not be inverted.
    plain = (border(depth) > 0.5).float().mean((1, 2)) < _INKED_BORDER
    return torch.where(dark_ink & plain.view(-1, 1, 1, 1), depth, images)


def border(images: Tensor) -> Tensor:
    """The outermost pixels: (n, channels, height, width) → (n, channels, pixels)."""
    return torch.cat([images[..., 0, :], images[..., -1, :], images[..., 0], images[..., -1]], 2)


def background(images: Tensor) -> Tensor:
    """The median of each image's border, leaving out NaN: (n, channels, height, width) → (n,)."""
    return border(images).flatten(1).nanmedian(1).values


def _paper(images: Tensor) -> tuple[Tensor, Tensor]:
    """Each image's background level, and whether its marks are mostly darker than that."""
    paper = background(images).view(-1, 1, 1, 1)
    departure = (images - paper).nan_to_num(0).flatten(1)
    darker, lighter = (side.clamp(min=0).pow(4).sum(1) for side in (-departure, departure))
    return paper, (darker > 4 * lighter).view(-1, 1, 1, 1)


def centred(image: Tensor, size: tuple[int, int]) -> Tensor:
    """A grey (any height, any width) → its ink alone, scaled into `size` and centred by mass."""
    from scipy import ndimage

    image = _scaled(image, min(1.0, _WORKING_SIDE / max(image.shape)))
    pixels = (1 - image if _paper(image[None, None])[1] else image).numpy()
    # The top-hat filter removes whatever is wider than any stroke: the paper and its shadows.
    strokes = ndimage.white_tophat(pixels, size=max(pixels.shape) // 2, mode="nearest")
    if strokes.max() < 0.05:
        return torch.zeros(size)
    strokes /= strokes.max()
    floor = min(0.3, 3 * (grain := float(np.median(strokes))))
    strokes = (strokes - floor).clip(0) / (1 - floor)

    marks, _ = ndimage.label(strokes > 0.3, np.ones((3, 3)))
    areas = np.bincount(marks.ravel())
    areas[0] = 0
    if grain > 0.33 or areas.max() < 0.05 * areas.sum():  # noise or specks, with no mark in them
        return torch.zeros(size)
    inked = (areas >= 0.05 * areas.max())[marks]  # without specks
    strokes = strokes[ndimage.find_objects(inked.astype(np.int8))[0]]

    # A fine pen on a large page would fade when scaled down: widen it to a tenth of the box.
    pen = 2 * inked.sum() / np.sum(inked ^ ndimage.binary_erosion(inked))
    if (extra := int(0.1 * max(strokes.shape) - pen)) > 0:
        strokes = ndimage.grey_dilation(np.pad(strokes, extra // 2 + 1), size=extra + 1)

    small = _scaled(torch.from_numpy(strokes), _BOX * min(size) / max(strokes.shape))
    canvas = torch.zeros(size)
    top, left = (
        int(np.clip(round(side / 2 - centre), 0, side - extent))
        for side, centre, extent in zip(
            size, ndimage.center_of_mass(small.numpy()), small.shape, strict=True
        )
    )
    canvas[top : top + small.shape[0], left : left + small.shape[1]] = small / small.max()
    return canvas


def _scaled(image: Tensor, factor: float) -> Tensor:
    size = [max(1, round(side * factor)) for side in image.shape]
    return functional.interpolate(image[None, None], size, mode="bilinear", antialias=True)[0, 0]
