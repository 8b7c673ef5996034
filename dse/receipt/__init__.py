"""The chosen kernels, the rule that picks one, and the measurements behind both."""
