"""A second opinion on what a detector found, from another network that looks at crops."""
