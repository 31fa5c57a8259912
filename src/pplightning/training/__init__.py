"""What the LightningModules of all methods share."""
