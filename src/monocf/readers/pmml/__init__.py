"""PMML, as SAS, R, KNIME and others export it, read into the graph."""
