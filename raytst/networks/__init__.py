"""The networks that the methods, the judge and the metrics share."""
