"""Pictures made by code: drawn legs, and the scenes that a model learns from."""
