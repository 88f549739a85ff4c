"""Only the path by which pickles from earlier releases name `Description`."""
