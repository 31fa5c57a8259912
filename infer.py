"""Classify, explain, morph or restore with a trained model: `python infer.py --help`."""

from pplightning.runs.cli import infer

if __name__ == "__main__":
    infer()
