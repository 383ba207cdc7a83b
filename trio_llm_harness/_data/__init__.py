"""The data layer: frozen values and pure functions. No Trio, no I/O."""
