"""A plugin whose network misbehaves on cue, to test what a run does about it."""

import os
import resource
import signal
from pathlib import Path

import torch

import pplightning
from pplightning.networks.convolutional import ConvEncoder


@pplightning.register("faulty_encoder")
class FaultyEncoder(ConvEncoder):
    """At its $FAULT_AT-th training step it does what $FAULT says."""

    steps = 0

    def forward(self, images):
        if self.training and torch.is_grad_enabled():
            FaultyEncoder.steps += 1
            if FaultyEncoder.steps == int(os.environ.get("FAULT_AT", 0)):
                self.misbehave(os.environ["FAULT"], os.environ.get("RANK", "0"))
        return super().forward(images)

    def misbehave(self, fault, rank):
        if fault == "full_disk":
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        elif fault == "record_noise":
            Path(f"noise-{rank}.txt").write_text(str(torch.randn(4).tolist()))
        elif fault == "kill_rank_1":
            if rank == "1":
                os.kill(os.getpid(), signal.SIGKILL)
        elif fault == "kill_if_narrow":
            if self.width == 2:
                os.kill(os.getpid(), signal.SIGKILL)
        else:
            os.kill(os.getpid(), getattr(signal, fault))
