"""The link to Dynamo: our backend, and the supervision of frames."""
