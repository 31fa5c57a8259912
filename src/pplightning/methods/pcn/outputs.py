"""What the last layer's output stands for, and what its error costs."""

from abc import ABC, abstractmethod

from torch import Tensor

_VARIANCE = 0.1  # of a trained output around its one-hot target


class Output(ABC):
    """Outputs and targets are (…, class). A target is one-hot, or smoothed."""

    @abstractmethod
    def loss(self, output: Tensor, target: Tensor) -> Tensor: ...

    def slope(self, output: Tensor, target: Tensor) -> Tensor:
        """∂loss/∂output, which for both kinds of output is the error of its prediction."""
        return self.as_target(output) - target

    def logits(self, output: Tensor) -> Tensor:
        return output

    def as_target(self, output: Tensor) -> Tensor:
        """The target that this output predicts."""
        return output


class CrossEntropy(Output):
    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        return -(target * output.log_softmax(-1)).sum(-1)

    def as_target(self, output: Tensor) -> Tensor:
        return output.softmax(-1)


class SquaredError(Output):
    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        return (output - target).square().sum(-1) / 2

    def logits(self, output: Tensor) -> Tensor:
        """Bayes' rule, for a Gaussian around each one-hot target."""
        return output / _VARIANCE


OUTPUTS = {"cross_entropy": CrossEntropy(), "squared_error": SquaredError()}
