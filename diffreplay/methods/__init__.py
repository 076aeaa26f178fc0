"""The remedies for forgetting. Each is loaded by name, so an edit to one reruns only the strategies that use it."""
