"""Where a model does a task: by block and span, by head, and by neuron."""
