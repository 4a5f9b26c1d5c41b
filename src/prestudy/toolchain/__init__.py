"""Finding or installing CmdStan, and compiling once."""
