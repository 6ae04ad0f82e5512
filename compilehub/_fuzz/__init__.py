"""Finding a backend's faults: random programs, comparing a call with eager's, and cutting a failure down."""
