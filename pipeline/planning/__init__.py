"""From a recipe, a corpus and a store to the work that is left."""
