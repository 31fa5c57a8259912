"""A frozen DINOv2 vision transformer (Oquab et al. 2023), and the download of its weights."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from pplightning.errors import InputError, missing_extra
from pplightning.registry import Spec

REPOSITORY = "timm/vit_small_patch14_dinov2.lvd142m"
REVISION = "4610ca143709d58a633b6397a74412c2c3842454"
PATCH = 14  # pixels a side
_FILE = "model.safetensors"
_HEAD = 64  # features for each head of attention
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet's colours


@dataclass(frozen=True)
class Tokens:
    gist: Tensor  # (image, width): the class token after the last block
    patches: Tensor  # (image, rows, columns, width): after three quarters of the blocks


class Backbone(nn.Module):
    """Describes images (n, 3, height, width) in [0, 1], whose sides are multiples of `PATCH`.

    A new one has random weights, for a checkpoint to fill from `spec`. `pretrained()` has DINOv2's.
    It computes in bfloat16 where the CPU does so natively.
    """

    def __init__(self, width: int = 384, depth: int = 12, grid: int = 37) -> None:
        super().__init__()
        try:
            from timm.models.vision_transformer import VisionTransformer
        except ModuleNotFoundError:
            raise missing_extra("The DINOv2 backbone", "photos") from None
        self.width, self.grid = width, grid
        self.spec: Spec = {"width": width, "depth": depth, "grid": grid}
        with torch.random.fork_rng(devices=[]):
            self.transformer: Any = VisionTransformer(
                img_size=grid * PATCH,
                patch_size=PATCH,
                embed_dim=width,
                depth=depth,
                num_heads=max(1, width // _HEAD),
                init_values=1.0,
                num_classes=0,
                dynamic_img_size=True,
                weight_init="skip",
            )
        native = torch.cpu.get_capabilities().get("avx512_bf16", False)
        self.to(torch.bfloat16 if native else torch.float32).requires_grad_(False).eval()
        blocks: Any = self.transformer.blocks
        for block in blocks:
            # In bfloat16 on a CPU, torch's fused attention takes twice as long as plain products.
            block.attn.fused_attn = not native

    @classmethod
    def pretrained(cls, weights: str | None = None) -> Self:
        """DINOv2-small, or the DINOv2 of any size that a safetensors file of timm's holds."""
        try:
            from safetensors import SafetensorError
            from safetensors.torch import load_file
        except ModuleNotFoundError:
            raise missing_extra("The DINOv2 backbone", "photos") from None
        path = download() if weights is None else Path(weights).expanduser()
        try:
            tensors = load_file(path)
            _, places, width = tensors["pos_embed"].shape
            depth = sum(name.endswith(".norm1.weight") for name in tensors)
            backbone = cls(width, depth, round((places - 1) ** 0.5))
            backbone.transformer.load_state_dict(tensors)
        except (OSError, SafetensorError, KeyError, RuntimeError) as error:
            cause = " ".join(str(error).split())[:120]
            raise InputError(f"{path} is not a safetensors file of DINOv2 ({cause}).") from None
        return backbone

    def forward(self, images: Tensor) -> Tokens:
        net = self.transformer
        mean, deviation = (images.new_tensor(v)[:, None, None] for v in (_MEAN, _DEVIATION))
        patches = net.patch_embed(((images - mean) / deviation).to(net.cls_token.dtype))
        tokens = net._pos_embed(patches)
        # The last blocks trade a patch's own look for the meaning of the whole picture.
        middle = 3 * len(net.blocks) // 4
        early = net.blocks[:middle](tokens)
        gist = net.norm(net.blocks[middle:](early)[:, 0])
        return Tokens(gist.float(), net.norm(early[:, 1:]).view(patches.shape).float())


def download() -> Path:
    """The pinned weights, in Hugging Face's cache. Only the first call needs the network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(REPOSITORY, _FILE, revision=REVISION), str):
        return Path(cached)
    print(
        f"Downloading {REPOSITORY} (88 MB, Apache-2.0) from Hugging Face, once. "
        "None of your images is sent.",
        file=sys.stderr,
    )
    try:
        return Path(hf_hub_download(REPOSITORY, _FILE, revision=REVISION, token=False))
    except Exception as error:  # the hub's client raises those of whichever HTTP library it uses
        raise InputError(
            f"Could not download {REPOSITORY} ({type(error).__name__}). Fetch its {_FILE} on "
            "another machine, and name it: +model.settings.weights=FILE with data=photos, "
            "model.weights=FILE with reader=dinov2, or weights=FILE in Python."
        ) from None
