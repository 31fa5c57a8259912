"""Plain torch modules. Importing this package registers them."""

from pplightning.networks import convolutional, dense, head, recurrent, vgg

__all__ = ["convolutional", "dense", "head", "recurrent", "vgg"]
