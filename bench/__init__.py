"""Cordon's figures, each beside its peer in the same run. `./dev bench` runs them."""
