"""Many files at once: batch runs, on this machine or on a Dask cluster."""
