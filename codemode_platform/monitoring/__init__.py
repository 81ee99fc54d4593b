"""What an operator sees of a node: metrics, logs and the checks of `codemode doctor`."""
