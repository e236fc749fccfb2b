ref:
  as: operator-e2e-run
  from: operator-e2e
  commands: operator-e2e-run-commands.sh
  timeout: 4h
  grace_period: 1m
  resources:
    requests: {cpu: 100m, memory: 200Mi}
  documentation: Runs the built-in cases, and those in the image's /cases. Put it under `test`.
