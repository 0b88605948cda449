"""Commands that judge a model or its data."""
