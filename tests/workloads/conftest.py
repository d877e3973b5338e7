# The projects' own tests run in a sandbox.
collect_ignore = ["projects"]
