"""Running the whole stack on one machine: `tasa up` and `tasa demo`."""
