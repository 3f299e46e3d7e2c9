"""Files and named instances, as graphs and matroids."""
