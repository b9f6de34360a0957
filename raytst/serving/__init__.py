"""The HTTP service, written without Ray. raytst.cluster.serve deploys it."""
