"""Recipe, plan, decode, stages, commit: the one worker that every runner drives."""
