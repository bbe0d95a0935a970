"""Models built on rmat_cl: the R-MAT trader and Kronos."""
