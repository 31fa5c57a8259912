"""Train an experiment: `python train.py --help`."""

from pplightning.runs.cli import train

if __name__ == "__main__":
    train()
