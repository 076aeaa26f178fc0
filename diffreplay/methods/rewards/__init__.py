"""What a refiner raises: one module for each reward, beside the reward model that they consult."""
