"""The run folder and its stages: the work that Ray distributes, written without Ray."""
