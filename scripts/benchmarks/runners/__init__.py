"""The runners that several suites share.

A runner is called in a worker process as `runner(context, **arguments)`. It measures one operation through
`context`, a `workers.RunContext`, and returns a function that computes its answer, or None.
"""
