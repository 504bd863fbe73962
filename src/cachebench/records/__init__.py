"""The record of a trial, which is the only thing stored, and the store that holds it."""
