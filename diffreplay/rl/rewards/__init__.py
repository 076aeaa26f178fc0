"""One module for each reward, so that editing one reruns only the strategies that use it."""
