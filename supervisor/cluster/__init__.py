"""The executor that runs jobs on a Ray cluster.

`context.on_ray` installs a `client.RayJobRunner`, which serialises each job and sends it to the `driver` subprocess.
The driver submits it to Ray, and a worker runs it with `serialization.run_serialized_job`.
"""
