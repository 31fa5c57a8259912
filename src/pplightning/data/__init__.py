"""Data sets, as LightningDataModules, and readers of users' files."""
