"""Everything that imports PyMC: the model, its step method and the building block."""
