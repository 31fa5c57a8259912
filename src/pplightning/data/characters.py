"""Williams's Character Trajectories, from the UCI repository (CC BY 4.0)."""

import zipfile
import zlib
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from pplightning.data.download import Remote, damaged
from pplightning.data.module import Data
from pplightning.data.selection import dtw_kmeans
from pplightning.data.split import Split
from pplightning.files import replacing
from pplightning.inputs.base import Samples
from pplightning.inputs.sequences import SequenceInputs, TrajectoryInputs
from pplightning.registry import Spec, register


@register("characters")
class CharacterTrajectories(Data):
    """Twenty letters as (3, time): x velocity, y velocity and pen force. Half is the test split.

    The file pads each letter to a length that depends on its class, which would give the label
    away. So that padding is removed. With `positions`, a model sees the pen's positions, padded to
    one length as in the EGEM paper.
    """

    val_share = 0.2
    remote: ClassVar = Remote(
        ["https://archive.ics.uci.edu/static/public/175/"],
        "character+trajectories.zip",
        "sha256:5d2db017ef0d8cf0e65ed060c9e90399f78eb9f1e3cb63e22ca8c3ef4ba67d52",
    )

    def __init__(self, positions: bool = False, **settings: Any) -> None:
        super().__init__(**settings)
        self.positions = positions

    @property
    def _file(self) -> Path:
        return self.root / "CharacterTrajectories" / "mixoutALL_shifted.mat"

    def prepare_data(self) -> None:
        if self._file.is_file():
            return
        path = self.remote.fetch(self._file.parent)
        try:
            with zipfile.ZipFile(path) as archive, replacing(self._file) as file:
                members = {Path(name).name: name for name in archive.namelist()}
                file.write(archive.read(members[self._file.name]))
        except (zipfile.BadZipFile, KeyError, zlib.error) as error:
            raise damaged(path, error) from None

    @cached_property
    def _halves(self) -> list[Split]:
        from scipy.io.matlab import MatReadError, loadmat
        from sklearn.model_selection import train_test_split

        self.prepare_data()
        try:
            content = loadmat(self._file, simplify_cells=True)
            keys, numbers = content["consts"]["key"], content["consts"]["charlabels"]
            labels = np.array([str(keys[int(number) - 1]) for number in numbers])
            whole = Split.numbered([np.asarray(one, float) for one in content["mixout"]], labels)
            if len(whole) != len(labels) or any(one.shape[:-1] != (3,) for one in whole.x):
                raise ValueError("it does not hold one labelled 3 × T array a character")
        except (MatReadError, OSError, ValueError, LookupError, TypeError, zlib.error) as error:
            raise damaged(self._file, error) from None
        halves = train_test_split(whole.ids, test_size=0.5, stratify=labels, random_state=0)
        return [whole[np.sort(half)] for half in halves]

    def read_train(self) -> Split:
        return self._halves[0]

    def read_test(self) -> Split:
        return self._halves[1]

    @cached_property
    def inputs(self) -> Spec:
        if self.positions:
            return TrajectoryInputs.fitted(self.train.x)
        return SequenceInputs.fitted(self.train.x, padding="zeros", style="handwriting")

    def centres(self, group: Samples, count: int, seed: int) -> Samples:
        """With `positions`, the paper's centres: the plain mean of each cluster that DTW finds."""
        if not self.positions:
            return super().centres(group, count, seed)
        steps = TrajectoryInputs.STEPS
        padded = np.stack([np.pad(one, ((0, 0), (0, steps - one.shape[1]))) for one in group])
        clusters = dtw_kmeans(padded[:, :2].cumsum(2)[..., ::4], count, seed, "mean").labels_
        members = (padded[clusters == cluster] for cluster in range(count))
        return [(found if len(found) else padded).mean(0) for found in members]
