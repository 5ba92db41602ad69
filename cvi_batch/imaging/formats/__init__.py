"""A reader for each format. It finds the main picture, asks the budget, checks for damage, and gives a `Stored`."""
