"""The artifact types. No other package touches HDF5."""
