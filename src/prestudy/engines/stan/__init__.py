"""NUTS in CmdStan, in whitened coordinates: the reference engine."""
