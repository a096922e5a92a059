"""Tables on one regular time axis."""
