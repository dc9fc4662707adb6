"""Model labels for the sampled windows, people's labels, and the rates that follow from both."""
