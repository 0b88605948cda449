"""The `uqrl` command: parse, call one library function, print."""
