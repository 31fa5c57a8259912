"""`pplightning-dashboard`: one W&B workspace that compares the runs of every experiment."""

import argparse
import os
import sys
from typing import Any

from pplightning.errors import missing_extra

SCORES = ("test/accuracy", "test/feedforward_accuracy", "test/calibration_error")
CURVES = {
    "Classifier": ("step/loss", "train/loss", "val/loss", "train/accuracy", "val/accuracy"),
    "VAE trained first": ("vae/val/loss", "vae/val/reconstruction", "vae/val/kl"),
    "VAE trained alone": ("val/reconstruction", "val/kl"),
}
FIGURES = ("figures/reconstructions", "figures/confusion", "figures/mistakes", "figures/morph")


def workspace(entity: str, project: str) -> Any:
    """The workspace, built without contacting a server."""
    import wandb_workspaces.reports.v2 as panels
    import wandb_workspaces.workspaces as spaces

    sections: dict[str, list[Any]] = {
        "Results": [panels.BarPlot(title=name, metrics=[name]) for name in SCORES]
    }
    for title, names in CURVES.items():
        sections[title] = [
            panels.LinePlot(title=name, x="trainer/global_step", y=[name]) for name in names
        ]
    sections["Explanations"] = [
        *(panels.MediaBrowser(media_keys=[name]) for name in FIGURES),
        panels.WeavePanelSummaryTable(table_name="predictions"),
    ]
    return spaces.Workspace(
        entity=entity,
        project=project,
        name="pplightning",
        sections=[
            spaces.Section(name=name, panels=content, is_open=True)
            for name, content in sections.items()
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Create the pplightning workspace in W&B.")
    parser.add_argument("entity", help="your W&B user or team")
    parser.add_argument("--project", default="pplightning")
    arguments = parser.parse_args()
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    try:
        built = workspace(arguments.entity, arguments.project)
    except ModuleNotFoundError:
        sys.exit(f"Error: {missing_extra('The dashboard', 'dashboard')}")
    import wandb

    if not wandb.login(prompt=False, verify=False):
        sys.exit("Error: not logged in to W&B. Run `wandb login` first.")
    try:
        print(built.save().url)
    except wandb.Error as error:
        sys.exit(f"Error: W&B refused the workspace: {error}")
