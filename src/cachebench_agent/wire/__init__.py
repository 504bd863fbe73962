"""The providers' wire formats, read into the types of `conversation`."""
