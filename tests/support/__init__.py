"""Videos, models and stores that the tests make for themselves."""
